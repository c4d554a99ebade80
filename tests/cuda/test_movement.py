"""Copies, gathers and scatters at sizes and alignments that small samples miss."""

import on_device
import pytest
import torch
from tracer import Tracer, trace

import pterun

EXACT = {"rtol": 0, "atol": 0}
WORD_SIZES = pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.int64], ids=str
)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def numbers(shape, dtype=torch.float32):
    return torch.randint(200, shape).to(dtype)


def convert(call, x, dtype):
    return call.write("aten::_to_copy.out", [x, False, None], x.to(dtype))


def columns(call, x, start, end):
    return call("slice_copy.Tensor_out", x, -1, start, end, 1)


def kernels_run(counts):
    return {
        name.removeprefix("kernel:pterun_"): n for name, n in counts.items() if "kernel:" in name
    }


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_rounds_as_eager_does(dtype):
    """At each exponent: the numbers themselves, the ties between them, and the ties' neighbours."""
    every = torch.arange(-(2**15), 2**15 - 1, dtype=torch.int16)
    chosen = every[(every % 127 == 0) | ((every + 1) % 128 < 2)]
    halves, following = chosen.view(dtype), (chosen + 1).view(dtype)
    on_device.assert_matches(lambda call, x: convert(call, x, torch.float32), halves, **EXACT)
    ties = ((halves.double() + following.double()) / 2).float()
    past_the_largest = torch.tensor([65519.996, 65520.0, 1e5, 3.3961e38, 3.3962e38])
    near = [ties, ties.nextafter(2 * ties), ties.nextafter(ties / 2), past_the_largest]
    on_device.assert_matches(lambda call, x: convert(call, x, dtype), torch.cat(near), **EXACT)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        (torch.float32,) * 2,
        (torch.complex64,) * 2,
        (torch.uint8, torch.float16),
        (torch.float64, torch.int16),
    ],
    ids=str,
)
def test_a_transposition_with_ragged_tiles(dtype, result, driver):
    def function(call, x, like):
        return call("copy.out", like, call("permute_copy.out", x, [1, 2, 0]), False)

    x, like = numbers([45, 3, 33], dtype), numbers([3, 33, 45], result)
    with driver.counting() as counts:
        on_device.assert_matches(function, x, like, **EXACT)
    assert kernels_run(counts) == {"Transpose": 1}


@WORD_SIZES
@pytest.mark.parametrize(("start", "end"), [(0, 32), (8, 40), (1, 33), (16, 22)])
def test_words_are_only_as_wide_as_alignment_allows(dtype, start, end):
    def function(call, x, rows):
        part = columns(call, x, start, end)
        picked = call("index_select.out", part, 0, rows)
        padded = call("constant_pad_nd.out", part, [start, 16], 7)
        flat = [call("view_copy.out", each, [-1]) for each in (part, picked, padded)]
        return call("cat.out", flat, 0)

    on_device.assert_matches(function, numbers([9, 48], dtype), torch.tensor([8, 0, 3]), **EXACT)


@pytest.mark.parametrize(("count", "launches"), [(3, 1), (10, 1), (11, 2)])
def test_parts_share_a_launch(count, launches, driver):
    parts = [
        numbers([3, 1 + 100 * (i % 3)], torch.int8 if i % 2 else torch.float32)
        for i in range(count)
    ]
    with driver.counting() as counts:
        on_device.assert_matches(lambda call, *all: call("cat.out", list(all), 1), *parts, **EXACT)
    assert kernels_run(counts) == {"CopyParts": launches}


def test_padding_of_many_axes():
    def function(call, x):
        return call("constant_pad_nd.out", x, [1, 2] * 6, -1.5)

    on_device.assert_matches(function, numbers([2] * 6), **EXACT)


def put_in_order(cache, positions, values, accumulates):
    """Eager does not say which of two writes to one place comes last."""
    result = cache.clone()
    for i, position in enumerate(positions):
        result[:, position] = values[:, i] + (result[:, position] if accumulates else 0)
    return result


@pytest.mark.parametrize("accumulates", [False, True])
@pytest.mark.parametrize(
    "positions",
    [[7], list(range(300)), [*range(299), 0], [5, 5, -315, 2, 5]],
    ids=["one", "ascending", "last repeats", "duplicates"],
)
def test_writes_to_one_place_keep_their_order(positions, accumulates):
    cache, values = torch.randn(2, 320, 8), torch.randn(2, len(positions), 8)
    inputs = cache, torch.tensor(positions), values
    call = Tracer(inputs)
    expected = put_in_order(cache, positions, values, accumulates)
    call.write("aten::index_put.out", [cache, [None, inputs[1]], values, accumulates], expected)
    assert torch.equal(on_device.run(call.finish(), inputs)[0], expected)


def test_a_bad_position_in_a_cache_asks_for_a_reset():
    positions, values = torch.arange(300), numbers([300, 8])
    call = Tracer([positions, values])
    cache = torch.zeros(300, 8)
    state = call.ids[cache] = call.writer.tensor(cache)
    before = call("neg.out", cache)
    arguments = [call.writer.value(x, call.ids.get) for x in ([positions], values, False)]
    call.writer.call("aten::index_put_", [state, *arguments, state])
    method = on_device.load(call.finish([before]))

    method(positions, values)
    with pytest.raises(pterun.Error, match="index 300 is out of range"):
        method(positions + 1, values + 1)
    with pytest.raises(pterun.StateError, match="half updated"):
        method(positions, values)
    method.reset()
    method(positions, values)
    assert torch.equal(method(positions, values)[0], -values)


def embed_bytes(call, table, index):
    arguments = [table.to(torch.int8), torch.ones(len(table)), None, -128, 127, index]
    return call.write("quantized_decomposed::embedding_byte.out", arguments, table[index])


@pytest.mark.parametrize("bad", [5, -6, 2**40])
@pytest.mark.parametrize(
    "function",
    [
        lambda call, x, index: call("embedding.out", x, index, -1, False, False),
        lambda call, x, index: call("index.Tensor_out", x, [None, index]),
        lambda call, x, index: call(
            "gather.out", x, 0, call("view_copy.out", index, [1, 3]), False
        ),
        lambda call, x, index: call(
            "scatter_add.out", x, 0, call("view_copy.out", index, [1, 3]), x
        ),
        embed_bytes,
    ],
)
def test_a_bad_index_fails_one_call(function, bad):
    x, index = numbers([5, 5]) // 2, torch.tensor([4, 0, 2])
    file, expected = trace(function, x, index)
    method = on_device.load(file)
    with pytest.raises(pterun.Error, match=f"index {bad} is out of range"):
        method(x, torch.tensor([4, bad, 2]))
    assert torch.equal(method(x, index)[0], expected)


def test_a_long_scatter_of_one_line_is_left_to_the_cpu():
    def function(call, counts, index, ones):
        return call("scatter_add.out", counts, 0, index, ones)

    inputs = torch.zeros(7), torch.randint(7, [5000]), torch.ones(5000)
    on_device.assert_matches(function, *inputs, left_on_cpu=["aten::scatter_add.out"])


def test_the_interval_of_a_large_tensor_takes_in_every_run():
    x = torch.rand(5000)
    x[2047], x[4999] = -3, 9
    call = Tracer([x])
    like = torch.zeros(1, dtype=torch.float64), torch.zeros(1, dtype=torch.int64)
    call.write(
        "quantized_decomposed::choose_qparams.Tensor_out", [x, 0, 240, 1e-6, torch.uint8], like
    )
    scale, zero_point = on_device.run(call.finish(), [x])
    assert (scale.item(), zero_point.item()) == (0.05, 60)
