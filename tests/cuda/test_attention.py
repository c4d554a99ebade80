"""Each of attention's kernels, on shapes that the sweep lacks."""

import math

import on_device
import pytest
import torch
from products import SMALL_GPU
from test_fused_attention import attention, filled_attention, filled_operands
from torch.nn import functional as F
from tracer import trace

import pterun

LOWEST = torch.finfo().min
# (heads, queries, keys, depth, width), and the kernel that takes them on two multiprocessors.
SHAPES = [
    ((2, 1, 37, 20, 5), "Alone"),
    ((1, 3, 300, 64, 64), "Alone"),
    ((1, 1, 530, 130, 136), "Alone"),
    ((2, 17, 65, 32, 32), "ShortBands"),
    ((1, 7, 300, 9, 70), "ShortBands"),
    ((2, 67, 64, 64, 64), "TallBands"),
    ((1, 40, 261, 68, 67), "TallBands"),
]
EACH_SHAPE = pytest.mark.parametrize("shape", [shape for shape, _ in SHAPES], ids=str)
ONE_OF_EACH_KERNEL = pytest.mark.parametrize("queries", [1, 7, 70])


def operands(heads, queries, keys, depth, width):
    torch.manual_seed(0)
    sizes = (queries, depth), (keys, depth), (keys, width)
    return [torch.randn(1, heads, *size) for size in sizes]


def assert_attends(function, *inputs):
    return on_device.assert_matches(function, *inputs, device=SMALL_GPU, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("shape", "kernel"), SHAPES, ids=str)
def test_the_shapes_here_reach_each_kernel(shape, kernel, driver):
    with driver.counting() as counts:
        assert_attends(attention(True, False, False), *operands(*shape), torch.zeros(1))
    assert counts[f"kernel:pterun_Attend{kernel}"] == 1
    assert counts["kernel:pterun_JoinAttentionSplits"] == (shape[2] > 256)


@EACH_SHAPE
@pytest.mark.parametrize(
    ("hidden", "zero_if_hidden"), [(-math.inf, False), (-math.inf, True), (LOWEST, False)]
)
def test_hidden_keys_and_rows(shape, hidden, zero_if_hidden):
    heads, queries, keys = shape[:3]
    query, key, value = operands(*shape)
    mask = torch.randn(heads * queries, keys)
    mask[:, keys // 3 :] = hidden
    mask[1::5] = mask[1::5].flip(1)
    mask[2::20] = mask[3::40] = hidden
    query.view(len(mask), -1)[3::40, 0] = math.nan
    assert_attends(
        attention(False, zero_if_hidden, True),
        query,
        key,
        value,
        mask.view(1, heads, queries, keys),
    )


@ONE_OF_EACH_KERNEL
@pytest.mark.parametrize("hidden", [-math.inf, LOWEST], ids=str)
def test_the_empty_part_of_a_masked_cache_is_not_used(queries, hidden):
    query, key, value = operands(1, queries, 250, 8, 8)
    mask = torch.zeros(250)
    mask[60:] = hidden
    file, expected = trace(attention(True, False, True), query, key, value, mask)
    key[:, :, 64:] = value[:, :, 64:] = math.nan
    torch.testing.assert_close(
        on_device.run(file, [query, key, value, mask], device=SMALL_GPU)[0], expected
    )


@ONE_OF_EACH_KERNEL
def test_operands_that_are_stored_by_columns_or_not_aligned(queries):
    def function(call, query, key, value):
        query = call("permute_copy.out", query, [0, 2, 1])
        value = call("slice_copy.Tensor_out", value, 2, 1, 17, 1)
        return call("bmm.out", call("_softmax.out", call("bmm.out", query, key), -1, False), value)

    torch.manual_seed(0)
    inputs = torch.randn(2, 12, queries), torch.randn(2, 12, 70), torch.randn(2, 70, 20)
    assert "attention" in on_device.operators_called(assert_attends(function, *inputs), inputs)


@pytest.mark.parametrize(("keys", "depth"), [(3, 0), (0, 3)])
@ONE_OF_EACH_KERNEL
def test_an_empty_product(queries, keys, depth):
    assert_attends(
        attention(True, False, False), *operands(2, queries, keys, depth, 5), torch.zeros(1)
    )


def causal(start):
    def function(call, query, key, value):
        call.write(
            "llama::custom_sdpa.out", (query, key, value, start, None, 0.0, True, None), query
        )

    return function


@pytest.mark.parametrize("tokens", [1, 2, 11, 40])
def test_a_causal_step_late_in_a_cache(tokens):
    torch.manual_seed(0)
    query, key, value = (torch.randn(1, *s, 16) for s in ((tokens, 4), (400, 2), (400, 2)))
    seen = torch.ones(tokens, 400, dtype=torch.bool).tril(300)
    heads_first = (x.transpose(1, 2) for x in (query, key, value))
    expected = F.scaled_dot_product_attention(*heads_first, seen, enable_gqa=True).transpose(1, 2)
    key[:, 300 + tokens :] = value[:, 300 + tokens :] = math.nan
    value[0, 299 + tokens, 1, 0] = expected[0, -1, 2:, 0] = math.inf
    file, _ = trace(causal(300), query, key, value)
    torch.testing.assert_close(
        on_device.run(file, [query, key, value], device=SMALL_GPU)[0], expected
    )


def test_a_step_past_the_cache_is_refused():
    inputs = [torch.ones(1, 2, 1, 4), torch.ones(1, 5, 1, 4), torch.ones(1, 5, 1, 4)]
    with pytest.raises(pterun.Error, match="at position 4 does not fit a cache of length 5"):
        on_device.run(trace(causal(4), *inputs)[0], inputs)


@pytest.mark.parametrize("position", [-1, 5, 2**40])
def test_an_index_past_the_cache_is_refused(position):
    def function(call, entries, cache, indices):
        name = "llama::update_cache_with_indices.out"
        call.write(name, (entries, cache, 0, indices), torch.zeros(1))

    inputs = [torch.ones(1, 2, 1, 4), torch.zeros(1, 5, 1, 4), torch.tensor([[1, position]])]
    with pytest.raises(pterun.Error, match=f"{position} is out of range"):
        on_device.run(trace(function, *inputs)[0], inputs)


@ONE_OF_EACH_KERNEL
@pytest.mark.parametrize("fill", [-math.inf, LOWEST, -2.0], ids=str)
def test_filled_scores_have_no_effect(queries, fill):
    inputs = filled_operands(queries, 300, fills_first=True)
    file = assert_attends(filled_attention(fill, fills_first=True), *inputs)
    assert "filled_attention" in on_device.operators_called(file, inputs)
