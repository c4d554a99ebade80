"""Calls of the quantized and LLM operators on which upstream aborts, or has no defined answer."""

import math

import pytest
import single_call
import torch
from families import experts
from tracer import assert_threads_change_no_bit
from writer import Writer

import pterun

INT8 = (-128, 127, torch.int8)
QUANTIZE = "quantized_decomposed::quantize_per_tensor.out"
ATTEND = "llama::custom_sdpa.out"


def run(name, arguments, like):
    return single_call.run(name, arguments, like)[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("target", [torch.int8, torch.int32])
def test_quantizing_saturates(dtype, target):
    low, high = torch.iinfo(target).min, torch.iinfo(target).max
    values = torch.tensor([math.inf, 1e30, -1e30, -math.inf, math.nan, 1.25] * 9, dtype=dtype)
    result = run(QUANTIZE, (values, 0.5, 3, low, high, target), values.to(target))
    assert result.tolist() == [high, high, low, low, low, 5] * 9


def test_choosing_parameters_passes_over_nan():
    values = torch.zeros(100_000)
    values[[0, 40_000, -1]] = torch.tensor([math.nan, -55.0, 200.0])
    like = torch.empty(1, dtype=torch.float64), torch.empty(1, dtype=torch.int64)
    name = "quantized_decomposed::choose_qparams.Tensor_out"
    chosen = single_call.run(name, (values, 0, 255, 1e-7, torch.uint8), like)
    assert [parameter.item() for parameter in chosen] == [1.0, 55]


@pytest.mark.parametrize("eps", [1e-7, 2**-12, 0.5])
@pytest.mark.parametrize("ends", [(-3, 8), (-1e-3, 2e-3), (-1e-6, 0), (0, 0), (1, 2)])
def test_eps_is_the_smallest_scale(ends, eps):
    values = torch.linspace(*ends, 7)
    scale = max((max(ends[1], 0) - min(ends[0], 0)) / 255, eps)
    like = torch.empty(1, dtype=torch.float64), torch.empty(1, dtype=torch.int64)
    name = "quantized_decomposed::choose_qparams.Tensor_out"
    chosen = single_call.run(name, (values, -128, 127, eps, torch.int8), like)
    assert chosen[0].item() == pytest.approx(scale, rel=1e-6, abs=0)
    assert chosen[1].item() == -128 - round(min(ends[0], 0) / scale)


def test_a_huge_input_does_not_reach_outputs_whose_weight_for_it_is_zero():
    weight, scales = torch.tensor([[0, 0], [1, 2]], dtype=torch.int8), torch.tensor([8.0, 0.5])
    arguments = torch.tensor([[1e38, 3.0]]), weight, scales, None
    result = run("quantized_decomposed::mixed_mm.out", arguments, torch.ones(1, 2))
    assert result.tolist() == [[1.5, 3.0]]


@pytest.mark.parametrize("length", [8, 9, 34, 202])
@pytest.mark.parametrize("junk", [math.nan, math.inf, 1e30])
def test_an_inverse_real_transform_does_not_read_what_a_real_signal_lacks(length, junk):
    signal = torch.randn(length)
    spectrum = torch.fft.rfft(signal)
    spectrum.imag[[0, -1] if length % 2 == 0 else 0] = junk
    torch.testing.assert_close(
        run("aten::_fft_c2r.out", (spectrum, [0], 2, length), signal), signal
    )


def test_empty_operands():
    weight, scales = torch.ones(3, 0, dtype=torch.int8), torch.ones(3)
    arguments = torch.ones(2, 0), weight, scales, None, None
    result = run("quantized_decomposed::mixed_linear.out", arguments, torch.ones(2, 3))
    assert torch.equal(result, torch.zeros(2, 3))
    query, cache = torch.ones(1, 0, 2, 4), torch.ones(1, 5, 2, 4)
    assert run(ATTEND, (query, cache, cache, 5, None, 0.0, True, None), query).shape == query.shape


def test_attention_does_not_read_what_the_mask_hides_at_the_end():
    query, cache = torch.randn(1, 2, 1, 8), torch.ones(1, 300, 1, 8)
    mask = torch.zeros(2, 300)
    cache[:, 140:], mask[:, 140:] = math.nan, -math.inf
    result = run(ATTEND, (query, cache, cache, 0, mask, 0.0, False, None), query)
    torch.testing.assert_close(result, torch.ones_like(query))


def split_calls():
    """Calls that are cut into bands of rows, chunks of keys, or vectors of columns."""
    torch.manual_seed(0)
    for tokens, capacity in ((100, 200), (1, 2000), (10, 1100)):
        query, cache = torch.randn(2, tokens, 4, 16), torch.randn(2, capacity, 2, 16)
        yield ATTEND, (query, cache, cache, capacity - tokens, None, 0.0, True, None), query
    weight = torch.randint(-128, 128, (100, 2048), dtype=torch.int8)
    arguments = torch.randn(1, 2048), weight, torch.rand(100, 64), None, None
    yield "quantized_decomposed::mixed_linear.out", arguments, torch.empty(1, 100)
    x, weights = (
        torch.randn(1, 4096),
        [experts.packed(1, *s, 32, 4) for s in ((64, 4096), (4096, 32))],
    )
    arguments = x, x, torch.ones(0), *weights, 1, 1, 32, 4096, 32, 4, "softmax", 1.0
    yield "llama::quantized_moe_ffn.out", arguments, x


@pytest.mark.parametrize(("name", "arguments", "like"), list(split_calls()))
def test_the_thread_count_changes_no_bit(name, arguments, like):
    assert_threads_change_no_bit(*single_call.write(name, arguments, like))


def cache_writer(name):
    """A method that writes to caches of 4 tokens and returns them, and a function that calls it."""
    writer = Writer()
    entries = writer.tensor(torch.empty(1, 2, 1, 1))
    start, indices = writer.value(0, None), writer.tensor(torch.empty(1, 2, dtype=torch.int64))
    caches = [writer.tensor(torch.empty(1, 4, 1, 1)) for _ in range(2 if "sdpa" in name else 1)]
    if "sdpa" in name:
        options = [writer.value(option, None) for option in (2, None, 0.0, True, None)]
        arguments, result = [*[entries] * 3, *caches, start, *options], torch.empty(1, 2, 1, 1)
    else:
        arguments, result = (
            [entries, *caches, start, *[indices] * ("indices" in name)],
            torch.ones(1),
        )
    writer.call(f"llama::{name}.out", arguments + [writer.tensor(result)] * 2)
    writer.plan.inputs, writer.plan.outputs = [entries, start, indices], caches
    method = pterun.load(writer.finish()).load_method("forward")
    return method, lambda value, start: method.execute(
        [torch.full((1, 2, 1, 1), value), start, torch.tensor([[start, start + 1]])]
    )


@pytest.mark.parametrize(
    "name", ["update_cache", "update_cache_with_indices", "sdpa_with_kv_cache"]
)
def test_a_position_outside_the_cache_is_refused(name):
    method, write = cache_writer(name)
    for start in (3, 4, -1, 2**63 - 2):
        with pytest.raises(pterun.Error, match=r"at position .* does not fit a cache of length 4"):
            write(7.0, start)
        method.reset()
    write(1.0, 2)
    for cache in write(2.0, 0):
        assert cache.flatten().tolist() == [2, 2, 1, 1]


def wrong_calls():
    x, table, rows = torch.ones(2, 3), torch.ones(2, 3, dtype=torch.int8), torch.tensor([0, 2])
    yield QUANTIZE, (x, 1.0, 0, 0, 255, torch.int8), table, "0 to 255 is not within -128 to 127"
    name = "quantized_decomposed::quantize_per_channel.out"
    yield name, (x, torch.ones(2), rows, 1, *INT8), table, "needs 3 scales, but the call has 2"
    name = "quantized_decomposed::embedding_byte.out"
    yield name, (table, torch.ones(2), None, -128, 127, rows), x, "index 2 is out of range for 2"
    yield "llama::fast_hadamard_transform.out", (x,), x, "has length 3, but must have 2"

    query, cache = torch.ones(1, 2, 3, 4), torch.ones(1, 5, 3, 4)
    for arguments, message in [
        ((cache, cache, 4, None, 0.0, True), "at position 4 does not fit a cache of length 5"),
        ((cache[:, :, :2], cache[:, :, :2], 0, None, 0.0, True), "3 query heads cannot share 2"),
        ((cache, cache, 0, torch.ones(2, 5), 0.0, True), "both a mask and is_causal"),
        ((cache, cache, 0, None, 0.1, True), "a dropout of 0.1 is not supported"),
        ((cache, cache, 0, torch.ones(2, 4), 0.0, False), r"must have shape \[2, 5\]"),
    ]:
        yield ATTEND, (query, *arguments, None), query, message
    arguments = query, query, query, cache, cache.clone(), 0, 2, None, 0.5, True, None
    yield "llama::sdpa_with_kv_cache.out", arguments, query, "a dropout of 0.5 is not supported"
    arguments = query, cache, cache, 0, None, 0.0, True, None, None, query[..., :1], *[None] * 4
    name = "llama::custom_quantized_sdpa.out"
    yield name, (*arguments, False), query, "scales or zero points for float32"

    x, up, down = torch.ones(1, 16), *(experts.packed(1, n, 16, 16, 4) for n in (32, 16))
    other_packing = up.clone()
    other_packing[0, 4] = 3
    for wrong, message in [
        (up[:, :-1], "the packed weights are"),
        (other_packing, "not supported"),
    ]:
        arguments = x, x, torch.ones(0), wrong, down, 1, 1, 16, 16, 16, 4, "softmax", 1.0
        yield "llama::quantized_moe_ffn.out", arguments, x, message


@pytest.mark.parametrize(("name", "arguments", "like", "message"), list(wrong_calls()))
def test_a_wrong_call_is_explained(name, arguments, like, message):
    mutates = (3, 4) if "kv_cache" in name else ()
    with pytest.raises(pterun.Error, match=message):
        single_call.run(name, arguments, like, mutates)
