"""What lies between the layers of a quantized model stays in bytes."""

import pytest
import torch
from emulated import execute
from test_joining import as_channels
from tracer import (
    Tracer,
    assert_near,
    assert_threads_change_no_bit,
    operators_called,
    seeded,
    trace,
)

VIEWS = {"permute_copy.out", "slice_copy.Tensor_out", "split_with_sizes_copy.out"}


def random_bytes(*shape, dtype=torch.int8):
    return torch.randint(-128, 128, shape).to(dtype)


def dequantize(call, x, scale, zero_point):
    info, result = torch.iinfo(x.dtype), (x.float() - zero_point) * scale
    arguments = x, scale, zero_point, info.min, info.max, x.dtype, None
    return call.write("quantized_decomposed::dequantize_per_tensor.out", arguments, result)


def quantize(call, x, scale, zero_point, dtype):
    info = torch.iinfo(dtype)
    result = ((x / scale).round() + zero_point).clamp(info.min, info.max).to(dtype)
    arguments = x, scale, zero_point, info.min, info.max, dtype
    return call.write("quantized_decomposed::quantize_per_tensor.out", arguments, result)


@pytest.mark.parametrize("is_read_too", [False, True])
def test_bytes_are_joined_as_bytes(is_read_too):
    torch.manual_seed(0)
    inputs = [torch.randint(-128, 128, shape).to(torch.int8) for shape in ((2, 8, 90), (2, 90, 12))]
    inputs.append(torch.randn(2, 3, 90))
    call = Tracer(inputs)
    turned = as_channels(call, dequantize(call, inputs[1], 0.75, 9))
    inner = call("cat.out", [turned, inputs[2]], 1)
    joined = call("cat.out", [dequantize(call, inputs[0], 0.25, -3), inner], 1)
    results = [quantize(call, joined, 0.5, 4, torch.int8), *[joined] * is_read_too]
    file = call.finish(results)
    torch.testing.assert_close(list(execute(file, inputs)), results, rtol=0, atol=0)
    assert (operators_called(file, inputs)[-1] == "join_by_tables") != is_read_too


@pytest.mark.parametrize("to", [torch.int8, torch.uint8])
@pytest.mark.parametrize("start", [torch.int8, torch.uint8])
@pytest.mark.parametrize("is_strided", [False, True])
def test_a_function_of_bytes_gives_the_same_for_many_as_for_few(start, to, is_strided):
    def function(call, x):
        x = call("slice_copy.Tensor_out", x, 1, int(is_strided), 256, 1)
        y = call("gelu.out", dequantize(call, x, 0.03, 17), "none")
        return quantize(call, y, 0.02, 20, to)

    many = torch.arange(256).to(start).repeat(71, 1)
    file, expected = trace(function, many)
    few = execute(file, [many[:1]])[0]
    assert (few.int() - expected[:1].int()).abs().max() <= 1
    assert torch.equal(execute(file, [many])[0], few.expand(71, -1))


MOVES = {
    "zeros": lambda call, x: call("constant_pad_nd.out", x, [0, 1, 2, 1], 0),
    "ones": lambda call, x: call("constant_pad_nd.out", x, [0, 1, 2, 1], 1),
    "enlarged": lambda call, x: call("upsample_nearest2d.vec_out", x, None, [2.0, 3.0]),
    "shrunk": lambda call, x: call("upsample_nearest2d.vec_out", x, [2, 2], None),
    "reflected": lambda call, x: call(
        "index.Tensor_out", x, [None, None, torch.tensor([1, 0] * 4)]
    ),
}


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
@pytest.mark.parametrize("move", MOVES)
def test_what_is_enlarged_is_quantized_first(move, dtype):
    torch.manual_seed(0)

    def function(call, x):
        moved = MOVES[move](call, dequantize(call, x, 0.25, 3))
        return quantize(call, call("permute_copy.out", moved, [0, 2, 3, 1]), 0.5, 40, dtype)

    x = torch.randint(0, 128, (2, 3, 5, 7)).to(dtype)
    file, expected = trace(function, x)
    assert torch.equal(execute(file, [x])[0], expected)
    assert (operators_called(file, [x])[-1] == "elementwise") == (move in ("ones", "shrunk"))


def test_a_costly_function_of_bytes_stays_a_table_between_other_calls():
    def function(call, x, factors):
        y = call(
            "gelu.out", dequantize(call, quantize(call, x, 0.25, 1, torch.int8), 0.25, 1), "none"
        )
        y = dequantize(call, quantize(call, y, 0.37, 2, torch.int8), 0.5, 2)
        return call("mul.out", y, factors)

    torch.manual_seed(0)
    inputs = torch.randn(2, 40, 70) * 3
    file, expected = trace(function, *inputs)
    assert operators_called(file, list(inputs)) == ["elementwise"] * 3
    assert torch.equal(execute(file, list(inputs))[0], expected)


@pytest.mark.parametrize("source", ["joined", "bytes"])
def test_a_convolution_that_only_scales_joins_the_calls_around_it(source):
    torch.manual_seed(0)
    x = torch.randint(-99, 99, (2, 30, 9, 21)).to(
        torch.int8 if source == "bytes" else torch.float32
    )
    channels = 21 if source == "bytes" else 42
    weight, bias = torch.randn(channels, 1, 1, 1), torch.randn(channels)
    call = Tracer([x], dynamic=False)
    y = as_channels(call, x)
    y = dequantize(call, y, 0.5, 3) if source == "bytes" else call("cat.out", [y, y], 1)
    y = call("convolution.out", y, weight, bias, [1], [0], [1], False, [0], channels)
    expected, file = call("relu.out", y), call.finish()
    assert set(operators_called(file, [x])) <= {
        "permute_copy.out",
        "elementwise" if source == "bytes" else "scale_channels",
    }
    assert_near(execute(file, [x])[0], expected, 1e-6)


def rescale(call, x, pick):
    real = dequantize(call, x, pick((0.25, 0.75)), pick((-128, 3)))
    real = call("abs.out", real) if pick((True, False)) else real
    return quantize(call, real, pick((0.5, 1.0)), pick((-100, 0)), torch.int8)


@seeded(40)
def test_a_join_takes_in_other_joins_and_the_changes_of_scale(pick):
    widths = pick(((32, 32), (4, 64, 0, 12), (3, 58, 7), (16,) * 9, (9000, 8000), (4,) * 70))
    pixels = pick(((1,), (3, 5), (40, 31))) if sum(widths) < 200 else (2, 3)
    are_last, is_cut = pick((True, True, False)), pick((True, False))
    shapes = [(2, *pixels, n + 4) if are_last else (2, n + 4, *pixels) for n in widths]
    inputs = [random_bytes(*shape) for shape in shapes]

    def function(call, *parts):
        parts = [as_channels(call, x) if are_last else x for x in parts]
        parts = [call("slice_copy.Tensor_out", x, 1, 4, 9999, 1) if is_cut else x for x in parts]
        parts = [rescale(call, x, pick) if pick((1, 1, 0)) else x for x in parts]
        while 2 < len(parts) < 10 and pick((1, 1, 0)):
            parts[1:3] = [rescale(call, call("cat.out", parts[1:3], 1), pick)]
        return call("cat.out", [*parts, rescale(call, parts[0], pick)], 1)

    file, expected = trace(function, *inputs)
    assert torch.equal(execute(file, inputs)[0], expected)
    called = [name for name in operators_called(file, inputs) if name not in VIEWS]
    # The first part has two readers.
    assert called in (["join_by_tables"], ["elementwise", "join_by_tables"])


def test_a_join_along_another_axis_stays_apart():
    inputs = [random_bytes(2, 4, 8), random_bytes(2, 4, 8), random_bytes(4, 4, 8)]

    def function(call, a, b, c):
        inner = dequantize(call, call("cat.out", [a, b], 0), 0.5, 1)
        return call("cat.out", [quantize(call, inner, 0.25, 2, torch.int8), c], 1)

    file, expected = trace(function, *inputs)
    assert torch.equal(execute(file, inputs)[0], expected)
    assert operators_called(file, inputs) == ["cat.out", "join_by_tables"]


def test_one_tensor_that_many_joins_read_is_never_float32():
    inputs = [random_bytes(2, 8, 90), random_bytes(2, 4, 90)]
    call = Tracer(inputs)
    parts = [dequantize(call, x, 0.25, 3) for x in inputs]
    results = [quantize(call, call("cat.out", parts, 1), s, 0, torch.int8) for s in (0.5, 1.0)]
    file = call.finish(results)
    torch.testing.assert_close(list(execute(file, inputs)), results, rtol=0, atol=0)
    assert operators_called(file, inputs) == ["join_by_tables"] * 2


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_bytes_are_cut_before_they_are_dequantized(dtype):
    x = random_bytes(2, 12, 70, dtype=dtype)
    call = Tracer([x])
    real = dequantize(call, x, 0.25, 3)
    first, second = call.write(
        "aten::split_with_sizes_copy.out", (real, [6, 6], 1), real.split(6, 1)
    )
    third = call("slice_copy.Tensor_out", real, 1, 0, 12, 2)
    expected, file = call("add.out", call("mul.out", first, second), third, 1), call.finish()
    assert torch.equal(execute(file, [x])[0], expected)
    assert [name for name in operators_called(file, [x]) if name not in VIEWS] == ["elementwise"]


@seeded(30)
def test_the_mean_of_an_image_is_taken_from_its_bytes(pick):
    pixels, channels = pick(((1,), (7, 7), (3, 4, 5), (90, 70))), pick((1, 7, 64, 83))
    are_last, keeps_axes, zero_point = pick((True, False)), pick((True, False)), pick((-128, 5))
    x = random_bytes(*((3, *pixels, channels) if are_last else (3, channels, *pixels)))
    x[0] = zero_point
    x[0].view(-1)[0] += 1
    axes = [axis - pick((0, x.dim())) for axis in range(2, x.dim())]

    def function(call, x):
        real = dequantize(call, as_channels(call, x) if are_last else x, 0.125, zero_point)
        return call("mean.out", real, axes, keeps_axes, None)

    file, expected = trace(function, x)
    torch.testing.assert_close(execute(file, [x])[0], expected, rtol=3e-7, atol=0)
    assert set(operators_called(file, [x])) - VIEWS == {"int8_mean"}
    assert_threads_change_no_bit(file, [x])


@pytest.mark.parametrize("axes", [[1], [3], [1, 2], [0, 2, 3], None], ids=str)
def test_other_means_are_of_real_numbers(axes):
    x = random_bytes(2, 3, 4, 5)
    file, expected = trace(
        lambda call, x: call("mean.out", dequantize(call, x, 0.5, 3), axes, False, None), x
    )
    torch.testing.assert_close(execute(file, [x])[0], expected)


@pytest.mark.parametrize("shape", [(2, 70, 9, 9), (1, 3, 40, 41)])
@pytest.mark.parametrize("is_turned", [False, True])
def test_bytes_are_gated_in_one_call(shape, is_turned):
    x, gate = random_bytes(*shape), torch.randint(33, (*shape[:2], 1, 1)) / 32

    def function(call, x, gate):
        images = dequantize(call, as_channels(call, x) if is_turned else x, 0.25, -3)
        return quantize(call, call("mul.out", images, gate), 0.125, 5, torch.int8)

    inputs = [x.movedim(1, -1).contiguous() if is_turned else x, gate]
    file, expected = trace(function, *inputs)
    assert torch.equal(execute(file, inputs)[0], expected)
    assert set(operators_called(file, inputs)) - VIEWS == {"elementwise"}


def test_an_input_that_is_quantized_twice_is_rounded_twice():
    def function(call, x):
        once = dequantize(call, quantize(call, x, 0.5, 7, torch.int8), 0.5, 7)
        return quantize(call, once, 0.25, -9, torch.int8)

    x = torch.randn(5, 333) * 20
    file, expected = trace(function, x)
    assert torch.equal(execute(file, [x])[0], expected)
