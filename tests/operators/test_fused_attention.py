"""Decomposed attention, in its several forms, gives eager PyTorch's answers once it is fused."""

import math
import random

import pytest
import torch
from emulated import execute
from torch.nn import functional as F
from tracer import Tracer, assert_matches, operators_called, trace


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


@pytest.mark.parametrize("bias", ["by head", "by window", "huge"])
@pytest.mark.parametrize("batch", [1, 2])
def test_shifted_windows_with_a_bias_and_a_mask(batch, bias):
    torch.manual_seed(0)
    inputs = list(torch.randn(3, batch * 4 * 3, 9, 9))
    offsets = torch.randn(batch * 4 if bias == "by window" else 1, 3, 9, 9)
    offsets[0, 0, 0, 0] = -3e38 if bias == "huge" else 1
    call, flat = Tracer(inputs, dynamic=False), [batch * 4, 3, 9, 9]
    query = call("constant_pad_nd.out", inputs[0], [0, 0], 0)
    scores = call("view_copy.out", call("bmm.out", query, inputs[1]), flat)
    scores = call("view_copy.out", call("add.out", scores, offsets, 1), [batch, 4, 3, 9, 9])
    scores = call("add.out", scores, torch.randint(2, (1, 4, 1, 9, 9)) * -100.0, 1)
    weights = call("_softmax.out", call("view_copy.out", scores, flat), -1, False)
    expected = call("bmm.out", call("view_copy.out", weights, [-1, 9, 9]), inputs[2])
    file = call.finish()
    torch.testing.assert_close(execute(file, inputs)[0], expected, rtol=0, atol=2e-5)
    is_fused = set(operators_called(file, inputs)) <= {"add.out", "attention"}
    assert is_fused == (bias == "by head" or (bias, batch) == ("by window", 1))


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


@pytest.mark.parametrize("hidden", [-math.inf, torch.finfo().min], ids=str)
@pytest.mark.parametrize("queries", [1, 7, 20])
@pytest.mark.parametrize(("precision", "bound"), [("f32", 1e-5), ("bf16", 2e-2)])
def test_one_head_with_enough_keys_to_split(queries, hidden, precision, bound):
    torch.manual_seed(0)
    query, key, value = (torch.randn(2, 1, *s) for s in ((queries, 9), (700, 9), (700, 16)))
    mask = torch.randn(2, 1, queries, 700) + torch.linspace(0, 8, 700)
    # Whole chunks are hidden at the start and at the end, and one query sees nothing.
    mask[..., :330] = mask[..., 650:] = mask[1, 0, -1] = hidden
    file, expected = trace(attention(False, True, True), query, key, value, mask)
    actual = execute(file, [query, key, value, mask], precision)[0]
    torch.testing.assert_close(actual, expected, rtol=0, atol=bound)


@pytest.mark.parametrize("queries", [2, 20])
@pytest.mark.parametrize(("keys", "depth"), [(32, 5), (150, 18), (3, 0), (0, 3)])
def test_operands_that_are_stored_by_columns(queries, keys, depth):
    def function(call, query, key, value):
        query, value = (call("permute_copy.out", x, [0, 2, 1]) for x in (query, value))
        weights = call("_softmax.out", call("bmm.out", query, key), -1, False)
        return call("bmm.out", weights, value)

    torch.manual_seed(0)
    inputs = torch.randn(2, depth, queries), torch.randn(2, depth, keys), torch.randn(2, 19, keys)
    file, _ = trace(function, *inputs)
    assert_matches(file, function, *inputs)
    assert "attention" in operators_called(file, inputs)


@pytest.mark.parametrize("tokens", [1, 2, 11])
def test_a_causal_step_late_in_a_cache(tokens):
    def function(call, query, key, value):
        call.write("llama::custom_sdpa.out", (query, key, value, 600, None, 0.0, True, None), query)

    torch.manual_seed(0)
    query, key, value = (torch.randn(1, *s, 16) for s in ((tokens, 6), (640, 2), (640, 2)))
    seen = torch.ones(tokens, 640, dtype=torch.bool).tril(600)
    heads_first = (x.transpose(1, 2) for x in (query, key, value))
    expected = F.scaled_dot_product_attention(*heads_first, seen, enable_gqa=True).transpose(1, 2)
    # Only the last token's queries of the second group may notice these.
    key[:, 600 + tokens :] = value[:, 600 + tokens :] = math.nan
    key[0, 599 + tokens, 1, 0] = expected[0, -1, 3:] = math.nan
    actual = execute(trace(function, query, key, value)[0], [query, key, value])[0]
    torch.testing.assert_close(actual, expected, equal_nan=True)


def test_weights_that_are_also_read_elsewhere_stay():
    def function(call, query, key):
        weights = call(
            "_softmax.out", call("bmm.out", call("mul.Scalar_out", query, 2), key), 2, False
        )
        return call("add.out", call("bmm.out", weights, key), weights, 1)

    inputs = torch.randn(2, 4, 4), torch.randn(2, 4, 4)
    assert_matches(trace(function, *inputs)[0], function, *inputs)


def filled_attention(fill, fills_first):
    def function(call, query, key, value, condition):
        scores = call("mul.Scalar_out", call("bmm.out", query, key), 0.3)
        sides = [torch.tensor(fill), scores][:: 1 if fills_first else -1]
        weights = call("_softmax.out", call("where.self_out", condition, *sides), -1, False)
        return call("bmm.out", weights, value)

    return function


def filled_operands(queries, keys, fills_first):
    """Two hidden keys have scores that would show if the fill were added to them."""
    torch.manual_seed(0)
    query, key, value = (torch.randn(2, *s) for s in ((queries, 9), (9, keys), (keys, 20)))
    hidden = torch.rand(2, queries, keys) < 0.3
    hidden[:, :, 1:3] = hidden[0, :, keys // 2 :] = hidden[1, -1] = True
    key[:, 0, 1], key[:, 0, 2] = math.nan, 1e37
    return query, key, value, hidden if fills_first else ~hidden


@pytest.mark.parametrize("fill", [-math.inf, torch.finfo().min, -1e9, -2.0], ids=str)
@pytest.mark.parametrize("fills_first", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(1, 700), (5, 37), (70, 200)])
def test_filled_scores_have_no_effect(queries, keys, fills_first, fill):
    function = filled_attention(fill, fills_first)
    inputs = filled_operands(queries, keys, fills_first)
    file, _ = trace(function, *inputs)
    assert_matches(file, function, *inputs, equal_nan=True)
    assert operators_called(file, inputs)[-1] == "filled_attention"


def test_scores_that_are_filled_with_zero_stay_apart():
    function, inputs = filled_attention(0.0, True), filled_operands(5, 37, True)
    assert_matches(trace(function, *inputs)[0], function, *inputs)


@pytest.mark.parametrize("bias", [None, 1.0, -3e38])
@pytest.mark.parametrize("mask_is_first", [False, True])
def test_a_mask_on_either_side_and_a_bias_before_it(mask_is_first, bias):
    torch.manual_seed(0)
    inputs = [*torch.randn(3, 4, 9, 9), torch.randint(2, (4, 1, 9)) * torch.finfo().min]
    call = Tracer(inputs, dynamic=False)
    scores = call("bmm.out", inputs[0], inputs[1])
    if bias:
        scores = call("add.out", scores, torch.rand(9, 9) * bias, 1)
    sides = [inputs[3], scores][:: 1 if mask_is_first else -1]
    weights = call("_softmax.out", call("add.out", *sides, 1), -1, False)
    expected = call("bmm.out", weights, inputs[2])
    file = call.finish()
    torch.testing.assert_close(execute(file, inputs)[0], expected, equal_nan=True)
    assert ("attention" in operators_called(file, inputs)) == (bias != -3e38)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("turned", [None, "scores", "weights"])
def test_the_views_around_an_einsum(turned, dynamic):
    torch.manual_seed(0)
    inputs = list(torch.randn(3, 6, 8, 8))
    call = Tracer(inputs, dynamic)

    def permute(x, name):
        return call("permute_copy.out", x, [0, 1, 4, 3, 2] if name == turned else [0, 1, 2, 4, 3])

    scores = call("view_copy.out", call("bmm.out", *inputs[:2]), [2, 3, 8, 1, 8])
    scores = call("view_copy.out", permute(scores, "scores"), [2, 3, 8, 8])
    weights = call("_softmax.out", call("mul.Scalar_out", scores, 0.5), -1, False)
    weights = call("permute_copy.out", call("unsqueeze_copy.out", weights, 4), [0, 1, 2, 4, 3])
    weights = call("view_copy.out", permute(weights, "weights"), [6, 8, 8])
    expected = call("bmm.out", weights, inputs[2])
    file = call.finish()
    torch.testing.assert_close(execute(file, inputs)[0], expected)
    assert turned is None or "attention" not in operators_called(file, inputs)
    assert turned or dynamic or operators_called(file, inputs) == ["attention"]
