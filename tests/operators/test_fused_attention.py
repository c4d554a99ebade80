"""Decomposed attention, in its several forms, gives eager PyTorch's answers once it is fused."""

import math
import random

import pytest
import torch
from emulated import execute
from tracer import assert_matches, operators_called, trace


def attention(scale_first, zero_if_hidden, has_mask):
    def function(call, query, key, value, mask):
        shape = [*query.shape[:3], key.shape[2]]
        if scale_first:
            query, key = call("mul.Scalar_out", query, 0.7), call("mul.Scalar_out", key, 0.5)
        query, key, value = (
            call("view_copy.out", x, [shape[0] * shape[1], *x.shape[2:]])
            for x in (query, call("permute_copy.out", key, [0, 1, 3, 2]), value)
        )
        scores = call("view_copy.out", call("bmm.out", query, key), shape)
        if not scale_first:
            scores = call("div.out", scores, torch.tensor(3.0))
        if has_mask:
            scores = call("add.out", scores, mask, 1)
        weights = call("_softmax.out", scores, -1, False)
        if zero_if_hidden:
            seen = call("logical_not.out", call("eq.Scalar_out", scores, -math.inf))
            hidden = call("logical_not.out", call("any.out", seen, -1, True))
            weights = call(
                "where.self_out", hidden, call("full_like.out", weights, 0, None), weights
            )
        return call("bmm.out", call("view_copy.out", weights, [len(value), *shape[2:]]), value)

    return function


def operands(generator):
    batch, heads, depth, width = (generator.choice(s) for s in ((1, 2), (1, 3), (1, 20), (5, 70)))
    queries, keys = generator.choice((1, 7, 101)), generator.choice((1, 16, 37, 200))
    query, key, value = (
        torch.randn(batch, *sizes) for sizes in
        ((heads, queries, depth), (heads, keys, depth), (heads, keys, width))
    )  # fmt: skip
    mask = torch.randn([generator.choice((1, n)) for n in (batch, heads, queries)] + [keys])
    mask[mask < 0] = generator.choice((-math.inf, torch.finfo().min, -50))
    if generator.random() < 0.5:
        mask[0, 0, -1] = -math.inf
    if generator.random() < 0.3:
        query[-1, -1, 0, 0] = generator.choice((math.nan, math.inf))
    return query, key, value, mask


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("zero_if_hidden", [False, True])
@pytest.mark.parametrize("scale_first", [False, True])
def test_each_form(scale_first, zero_if_hidden, has_mask):
    torch.manual_seed(0)
    function, generator = attention(scale_first, zero_if_hidden, has_mask), random.Random(0)
    for _ in range(40):
        inputs = operands(generator)
        file, _ = trace(function, *inputs)
        assert_matches(file, function, *inputs, equal_nan=True)
        assert set(operators_called(file, inputs)) - {"permute_copy.out"} == {"attention"}


@pytest.mark.parametrize("hidden", [-math.inf, torch.finfo().min], ids=str)
@pytest.mark.parametrize(("queries", "seen"), [(1, 1), (3, 40), (70, 0), (120, 33)])
@pytest.mark.parametrize(("precision", "bound"), [("f32", 1e-5), ("bf16", 2e-2)])
def test_heads_that_share_a_partly_filled_cache(queries, seen, hidden, precision, bound):
    def function(call, query, key, value, mask):
        def repeat(x):
            x = call("expand_copy.out", call("unsqueeze_copy.out", x, 2), [1, 2, 3, -1, -1], False)
            return call("view_copy.out", x, [1, 6, *x.shape[3:]])

        return attention(False, True, True)(call, query, repeat(key), repeat(value), mask)

    torch.manual_seed(0)
    mask = torch.full((queries, 161), hidden).triu(seen)
    inputs = torch.randn(1, 6, queries, 21), torch.randn(1, 2, 161, 21), torch.randn(1, 2, 161, 70)
    file, expected = trace(function, *inputs, mask)
    actual = execute(file, [*inputs, mask], precision)[0]
    torch.testing.assert_close(actual, expected, rtol=0, atol=bound)
    assert "view_copy.out" not in operators_called(file, [*inputs, mask])


def test_weights_that_are_also_read_elsewhere_stay():
    def function(call, query, key):
        weights = call(
            "_softmax.out", call("bmm.out", call("mul.Scalar_out", query, 2), key), 2, False
        )
        return call("add.out", call("bmm.out", weights, key), weights, 1)

    inputs = torch.randn(2, 4, 4), torch.randn(2, 4, 4)
    assert_matches(trace(function, *inputs)[0], function, *inputs)
