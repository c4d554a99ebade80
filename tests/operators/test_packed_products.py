"""The kernels that only the CPU's passes call, at sizes that reach each of their branches."""

import math
import operator

import emulated
import pytest
import torch
from emulated import execute
from torch.nn import functional as F
from tracer import (
    Tracer,
    assert_near,
    assert_threads_change_no_bit,
    operators_called,
    seeded,
    trace,
)

import pterun

ISA = emulated.isa()
ROOMY = torch.empty(1 << 20)  # Declares a result whose size only the kernels know.


def pack(call, weight, scales, depth, groups=1):
    results = ROOMY, ROOMY.to(scales.dtype), ROOMY
    return call.write("pterun::pack_quantized", (weight, scales, depth, groups), results)


def as_int4(weight):
    nibbles = (F.pad(weight, (0, weight.shape[1] % 2), value=5) + 8).byte()
    return nibbles[:, ::2] | nibbles[:, 1::2] << 4


def exactly_int8(rows, depth):
    """Each row spans 255 steps of a power of two, so that rounding leaves it as it is."""
    x = torch.randint(256, (rows, depth)).float()
    x[:, :2] = torch.tensor([0, 255])
    return (x - torch.randint(256, (rows, 1))) * 2.0 ** torch.randint(-9, -5, (rows, 1))


@pytest.mark.parametrize("rounds_its_input", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
@seeded(40)
def test_a_linear_layer_on_integer_weights(bits, rounds_its_input, pick):
    rows, columns = pick((1, 2, 3, 5, 8, 23)), pick((1, 16, 31, 48, 70))
    depth, blocks = pick(((2, 1), (13, 1), (64, 2), (96, 12), (4101, 1), (9000, 125)))
    assert_linear_is_exact(bits, rounds_its_input, pick, rows, columns, depth, blocks)


@pytest.mark.parametrize("rows", [5, 14])
@pytest.mark.parametrize(("depth", "blocks"), [(3088, 2), (4632, 3), (8208, 2), (3200, 4)])
def test_integer_weights_in_blocks_that_are_longer_than_a_part(rows, depth, blocks):
    torch.manual_seed(0)
    assert_linear_is_exact(8, True, operator.itemgetter(0), rows, 70, depth, blocks)


def assert_linear_is_exact(bits, rounds_its_input, pick, rows, columns, depth, blocks):
    weight = torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), (columns, depth)).to(torch.int8)
    scales = (torch.rand(columns, blocks) + 0.5).to(pick((torch.float32, torch.bfloat16)))
    x = exactly_int8(rows, depth)
    bias, residual = torch.randn(columns), torch.randn(rows, columns)
    real = weight * scales.double().repeat_interleave(depth // blocks, 1)
    expected = (x.double() @ real.T + bias + residual).clamp(min=-3)

    def function(call, x, residual):
        packed, *rest = pack(call, weight if bits == 8 else as_int4(weight), scales, depth)
        shared = x, packed, [columns, depth, blocks, bits], bias, residual, -3, None, None
        arguments = *shared, *rest, int(rounds_its_input)
        return call.write("pterun::quantized_linear", arguments, residual)

    actual = execute(trace(function, x, residual)[0], [x, residual])[0]
    # The terms cancel, so it is their size that bounds the error.
    limit = 1e-6 * (x.abs().max() * real.abs().sum(1).max()).item()
    torch.testing.assert_close(actual.double(), expected, rtol=0, atol=limit)


def rounding_layer(call, x, weight, scales, bits=4):
    """As the XNNPACK backend writes it. The result is exact, if rounding leaves x as it is."""
    depth, bias = weight.shape[1], torch.randn(len(weight))
    real = weight * scales.double().repeat_interleave(depth // scales.shape[1], 1)
    stored = weight if bits == 8 else as_int4(weight)
    arguments = x, stored, scales, bias, None, None, depth, 1
    return call.write(
        "pterun::quantized_weight_linear", arguments, (x.double() @ real.T + bias).float()
    )


@seeded(48)
def test_layers_on_integer_weights_that_share_an_input(pick):
    kind = pick(("alone", "gated", "gated", "three", "mixed"))
    depth, blocks = pick(((32, 1), (96, 3), (192, 2), (576, 18), (1024, 1), (1280, 10), (40, 5)))
    rows = pick((1, 2, 3, 7, 26, 101) if depth < 500 else (1, 2, 3, 13))
    x, dtype = exactly_int8(rows, depth), pick((torch.float32, torch.bfloat16))
    width = pick((1, 16, 40, 70))
    widths = {"alone": [width], "gated": [width] * 2}.get(kind, [width, 33, 16])

    call, results = Tracer([x]), []
    for index, columns in enumerate(widths):
        bits = 8 if (kind, index) == ("mixed", 1) else 4
        weight = torch.randint(-8, 8, (columns, depth), dtype=torch.int8)
        scales = (torch.rand(columns, blocks) + 0.5) / math.sqrt(depth) / 8
        results.append(rounding_layer(call, x, weight, scales.to(dtype), bits))
    if kind == "gated":
        gate, up = results[:: pick((1, -1))]
        results = [call("mul.out", call("mul.out", gate, call("sigmoid.out", gate)), up)]
    file = call.finish(results)

    torch.testing.assert_close(execute(file, [x]), results, rtol=1e-4, atol=1e-4)
    calls = ["quantized_linear" if kind == "alone" else "quantized_linears"]
    assert operators_called(file, [x]) == calls + ["elementwise"] * (
        kind == "gated" and depth == 40
    )
    assert_threads_change_no_bit(call.finish(results[:1]), [x])


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("number", [-8, 7])
def test_the_largest_sums_of_integer_weights_do_not_overflow(rows, number):
    x, weight = torch.full((rows, 2048), 255.0), torch.full((20, 2048), number, dtype=torch.int8)
    file, expected = trace(lambda call, x: rounding_layer(call, x, weight, torch.ones(20, 1)), x)
    assert_near(execute(file, [x])[0], expected, 1e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@seeded(8)
def test_weights_that_are_kept_in_two_bytes_lose_nothing(dtype, pick):
    rows, (columns, depth) = pick((1, 2, 4, 15)), pick(((70, 941), (513, 128), (17, 4100)))
    assert_loses_nothing(dtype, pick, rows, columns, depth)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_weights_in_two_bytes_are_widened_once_for_many_rows(dtype):
    torch.manual_seed(0)
    assert_loses_nothing(dtype, operator.itemgetter(0), 260, 513, 128)


def assert_loses_nothing(dtype, pick, rows, columns, depth):
    x, weight = torch.randn(rows, depth), torch.randn(columns, depth).to(dtype).float()
    weight[0] = (weight[0] * 2**-17).to(dtype)  # Subnormal in float16.
    weight[-1, -1] += pick((0, 0, 1e-4))  # Then no narrower type holds them all.
    x[:, -1] = 1000
    exact = x.double() @ weight.double().T
    file, _ = trace(lambda call, x: call("linear.out", x, weight, None), x)
    limits = 1e-6 * x.abs().double() @ weight.abs().double().T
    assert ((execute(file, [x])[0] - exact).abs() <= limits).all()


@seeded(24)
def test_a_linear_layer_that_packs_int8_weights_as_it_goes(pick):
    rows, columns = pick((1, 1, 3, 5, 100)), pick((7, 64, 70))
    shapes = (37, 37), (96, 4), (250, 8), (900, 2), (4096, 128), (4101, 1), (4100, 3)
    depth, groups = pick(shapes if rows < 100 else shapes[:3])
    x, scales = torch.randn(rows, depth), torch.rand(columns, groups) + 0.5
    weight = torch.randint(-128, 128, (columns, depth), dtype=torch.int8)
    real = weight * scales.double().repeat_interleave(math.ceil(depth / groups), 1)[:, :depth]
    expected = x.double() @ real.T

    def function(call, x, weight):
        arguments = x, weight, scales, None, None
        call.write("quantized_decomposed::mixed_linear.out", arguments, expected.float())

    assert_near(execute(trace(function, x, weight)[0], [x, weight])[0], expected, 1e-5)


@pytest.mark.parametrize("rounds_its_input", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_threads_that_share_a_panel_change_no_bit(bits, rounds_its_input):
    torch.manual_seed(0)
    x, bias, residual = torch.randn(2, 9000), torch.randn(70), torch.randn(2, 70)
    weight, scales = torch.randint(-8, 8, (70, 9000), dtype=torch.int8), torch.rand(70, 125)

    def function(call, x, residual):
        packed, *rest = pack(call, weight if bits == 8 else as_int4(weight), scales, 9000)
        shared = x, packed, [70, 9000, 125, bits], bias, residual, -3, None, None
        call.write("pterun::quantized_linear", (*shared, *rest, int(rounds_its_input)), residual)

    assert_threads_change_no_bit(trace(function, x, residual)[0], [x, residual])


def int8_layer(call, pick, x, outputs, taps, groups):
    """The arguments of one, and a function that gives its result before that is rounded."""
    inputs, zero_point = x.shape[1] // groups, pick((-128, -3, 127))
    weight = torch.randint(-128, 128, (outputs, inputs, taps, taps)).to(torch.int8)
    scales, bias = torch.rand(outputs, 1) + 0.5, torch.randn(outputs) * 20
    factor = 0.005 / math.sqrt(weight[0].numel())
    real = weight * scales[..., None, None].double() * factor
    if groups == 1 or inputs > 1:
        packed, *rest = pack(call, weight.permute(0, 2, 3, 1), scales, inputs, groups)
    else:
        arguments = weight.permute(0, 2, 3, 1), scales, bias, factor, zero_point
        packed = call.write("pterun::pack_int8_depthwise", arguments, ROOMY)
        rest = None, None
    geometry = [pick((1, 1, 2))], [pick((taps // 2, taps))], [1]
    shared = packed, list(weight.shape), bias, None, -100, None, None
    arguments = *shared, *rest, factor, zero_point, *geometry, False, [0], groups
    result = F.conv2d(x.double() - zero_point, real, bias.double(), *geometry, groups)
    return arguments, result.clamp(-100, 127)


@seeded(60)
def test_an_int8_convolution_gives_the_nearest_integer(pick):
    channels, taps = pick(((3, 3), (3, 9), (16, 1), (22, 3), (32, 5), (40, 7), (600, 3), (4200, 1)))
    sizes = pick((1, 2)), channels, pick((1, 6)), pick((1, 7, 15) if channels < 100 else (2,))
    x = torch.randint(-128, 128, sizes).to(torch.int8)
    outputs, groups = pick(((channels, channels), (pick((5, 16, 48, 64, 90)), 1)))
    assert_gives_the_nearest_integer(pick, x, outputs, taps, groups)


def assert_gives_the_nearest_integer(pick, x, outputs, taps, groups):
    def function(call, x):
        arguments, exact = int8_layer(call, pick, x, outputs, taps, groups)
        call.write("pterun::int8_convolution", (x, *arguments), exact.to(torch.int8))
        return exact

    file, exact = trace(function, x)
    assert (execute(file, [x])[0] - exact).abs().max() < 0.501


@seeded(48)
def test_an_int8_convolution_in_groups(pick):
    groups, inputs = pick((2, 3, 8)), pick((2, 4, 6, 8, 24, 25))
    outputs = pick((1, 4, 5, 8, 24, 70))
    x = torch.randint(-128, 128, (pick((1, 2)), groups * inputs, pick((1, 9)), 13)).to(torch.int8)
    assert_gives_the_nearest_integer(pick, x, groups * outputs, pick((1, 3)), groups)


@pytest.mark.parametrize("pixels", [15, 16, 17, 32, 33, 49, 100])
@seeded(3)
def test_an_int8_convolution_of_any_height_and_depth(pixels, pick):
    """Around the sizes of a matrix unit's registers, and of what it packs at once."""
    channels, outputs = pick((64, 68, 124, 768, 772, 1604)), pick((16, 20, 48, 64))
    x = torch.randint(-128, 128, (1, channels, 1, pixels)).to(torch.int8)
    assert_gives_the_nearest_integer(operator.itemgetter(0), x, outputs, 1, 1)


@pytest.mark.parametrize("outputs", [37, 90])
@pytest.mark.parametrize(("channels", "taps"), [(3, 7), (12, 3), (200, 3), (1604, 3)])
def test_an_int8_convolution_of_tall_tiles_and_several_parts(channels, taps, outputs):
    torch.manual_seed(0)
    x = torch.randint(-128, 128, (1, channels, 2, 13)).to(torch.int8)
    assert_gives_the_nearest_integer(operator.itemgetter(0), x, outputs, taps, 1)


@pytest.mark.parametrize("outputs", [20, 64])
@pytest.mark.parametrize("bounds", [(-100.3, 90.6), (50, 20)], ids=str)
def test_an_int8_convolution_saturates_however_large_its_sums(outputs, bounds):
    torch.manual_seed(0)
    x = torch.randint(-128, 128, (1, 16, 5, 7)).to(torch.int8)
    weight = torch.randint(-128, 128, (outputs, 1, 1, 16)).to(torch.int8)
    scales = 2.0 ** torch.randint(-9, 40, (outputs, 1))
    exact = F.conv2d(x.double(), weight.permute(0, 3, 1, 2) * scales[..., None, None].double())
    expected = exact.clamp(*bounds).round().to(torch.int8)
    geometry = [1], [0], [1], False, [0], 1

    def function(call, x):
        arguments = x, weight, scales, torch.zeros(outputs), *bounds, 1.0, 0, *geometry
        call.write("pterun::requantizing_convolution", arguments, expected)

    assert torch.equal(execute(trace(function, x)[0], [x])[0], expected)


@seeded(8)
def test_an_int8_convolution_is_widened_for_the_caller(pick):
    x = torch.randint(-128, 128, (pick((1, 2)), 8, 9, pick((3, 31)))).to(torch.int8)
    call = Tracer([x])
    arguments, exact = int8_layer(call, pick, x, pick((5, 16, 70)), 1, 1)
    rounded = call.write("pterun::int8_convolution", (x, *arguments), exact.to(torch.int8))
    arguments = rounded, 0.5, 3, -128, 127, 1, None
    widened = call.write(
        "quantized_decomposed::dequantize_per_tensor.out", arguments, exact.float()
    )
    rounded, widened = execute(call.finish([rounded, widened]), [x])
    assert torch.equal(widened, (rounded.float() - 3) / 2)


@seeded(24)
def test_a_depthwise_int8_convolution_of_many_channels(pick):
    channels, zero_point = pick((16, 35, 64, 65, 144)), pick((-128, -3, 127))
    x = torch.randint(-128, 128, (pick((1, 2)), channels, pick((5, 6)), pick((5, 18)))).to(
        torch.int8
    )
    weight = torch.randint(-128, 128, (channels, 3, 3, 1)).to(torch.int8)
    scales, bias = torch.rand(channels, 1) + 0.5, pick((None, torch.randn(channels) * 20))
    stride, padding, dilation = (
        [pick(c), pick(c)] for c in ((1, 1, 2, 2, 3), (0, 1, 4), (1, 1, 2))
    )
    real = weight.permute(0, 3, 1, 2) * scales[..., None, None].double() * 0.002
    exact = F.conv2d(x.double() - zero_point, real, None, stride, padding, dilation, channels)
    exact = (exact if bias is None else exact + bias[:, None, None]).clamp(-100, 90)

    def function(call, x):
        geometry = stride, padding, dilation, False, [0], channels
        arguments = x, weight, scales, bias, -100, 90, 0.002, zero_point, *geometry
        call.write("pterun::requantizing_convolution", arguments, exact.to(torch.int8))

    assert (execute(trace(function, x)[0], [x])[0] - exact).abs().max() < 0.501


@pytest.mark.parametrize("outputs", [1, 3, 4, 6, 8, 12, 15, 16, 24, 40])
@pytest.mark.parametrize("pixels", [3, 13, 15])
def test_an_int8_convolution_with_short_rows(outputs, pixels):
    torch.manual_seed(0)
    x = torch.randint(-128, 128, (1, 12, 1, pixels)).to(torch.int8)
    assert_gives_the_nearest_integer(operator.itemgetter(0), x, outputs, 1, 1)


@seeded(16)
def test_an_int8_convolution_to_a_few_channels(pick):
    channels, taps = pick(((64, 3), (70, 3), (260, 1), (515, 1), (4200, 1)))
    groups = pick((1, 2))
    x = torch.randint(-128, 128, (1, groups * channels, pick((1, 2)), pick((1, 19)))).to(torch.int8)
    assert_gives_the_nearest_integer(pick, x, groups * pick((1, 1, 2, 3, 4)), taps, groups)


@seeded(12)
def test_int8_layers_give_the_same_fused(monkeypatch, pick):
    x = torch.randint(-128, 128, (pick((1, 2)), pick((3, 8)), pick((5, 61)), 11)).to(torch.int8)
    wide = pick((18, 32, 1200))

    def function(call, x):
        for layer in ((wide, 1, 1), (wide, pick((3, 5)), wide), (10, 1, 1)):
            arguments, exact = int8_layer(call, pick, x, *layer)
            x = call.write("pterun::int8_convolution", (x, *arguments), exact.to(torch.int8))

    file, _ = trace(function, x)
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "")
    assert "int8_separable_convolution" in operators_called(file, [x])
    fused = pterun.load(file)(x)[0]
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "fuse_separable")
    assert torch.equal(fused, pterun.load(file)(x)[0])


@pytest.mark.parametrize("padding", [1, 2])
@pytest.mark.parametrize(
    ("outputs", "shape"),
    [(40, (1, 32, 64, 90)), (70, (2, 150, 14, 13)), (64, (1, 270, 8, 8)), (130, (3, 33, 19, 6))],
)
def test_winograd_convolutions_lose_little_precision(outputs, shape, padding):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(shape), torch.randn(outputs, shape[1], 3, 3), torch.randn(outputs)

    def function(call, x):
        y = call("convolution.out", x, weight, bias, [1], [padding], [1], False, [0], 1)
        return call("leaky_relu.out", y, 0.5)

    exact = F.leaky_relu(F.conv2d(x.double(), weight.double(), bias.double(), 1, padding), 0.5)
    assert_near(execute(trace(function, x)[0], [x])[0], exact, 1e-5)


def as_multiplied(x):
    return (x.bfloat16() if ISA.endswith(("_bf16", "amx", "_i8mm")) else x).double()


@seeded(40)
def test_bf16_rounds_the_factors_of_a_product_and_nothing_else(pick):
    groups, taps, depth = pick((1, 1, 2)), pick((1, 3)), pick((2, 3, 33, 64, 2101))
    x = torch.randn(1, groups * depth, pick((1, 5, 14, 16, 45)))
    weight = torch.randn(groups * pick((1, 20, 70)), depth, taps)
    bias = torch.randn(len(weight))

    def function(call, x):
        if groups == taps == 1:
            rows = call("permute_copy.out", x, [0, 2, 1])
            product = call("linear.out", rows, weight[..., 0], bias)
            return call("permute_copy.out", product, [0, 2, 1])
        return call("convolution.out", x, weight, bias, [1], [taps // 2], [1], False, [0], groups)

    stays_in_float32 = len(weight) == 1 if groups == taps == 1 else depth <= 4
    factors = map(torch.Tensor.double if stays_in_float32 else as_multiplied, (x, weight))
    exact = F.conv1d(*factors, bias.double(), 1, taps // 2, 1, groups)
    assert_near(execute(trace(function, x)[0], [x], "bf16")[0], exact, 1e-5)


@seeded(8)
def test_separable_layers_in_bf16_give_the_same_fused(monkeypatch, pick):
    x, wide = torch.randn(pick((1, 2)), pick((3, 9)), pick((5, 61)), 11), pick((19, 32, 1200))
    layers = [
        (torch.randn(wide, x.shape[1], 1, 1), 1, 1),
        (torch.randn(wide, 1, 3, 3), pick((1, 2)), wide),
        (torch.randn(10, wide, 1, 1), 1, 1),
    ]

    def function(call, x):
        for weight, stride, groups in layers:
            geometry = [stride], [weight.shape[-1] // 2], [1], False, [0], groups
            x = call("convolution.out", x, weight, None, *geometry)
        return x

    file, _ = trace(function, x)
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "")
    method = pterun.load(file, precision="bf16").load_method("forward")
    assert [event.operator for event in method.profile([x])] == ["pterun::separable_convolution"]
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "fuse_separable")
    assert_near(method(x)[0], pterun.load(file, precision="bf16")(x)[0], 1e-6)


@seeded(16)
def test_a_winograd_convolution_of_up_to_four_tiles(pick):
    images, height, width = pick(((1, 7, 7), (1, 8, 8), (2, 4, 8), (3, 4, 4), (1, 4, 12)))
    x = torch.randn(images, pick((128, 150, 270)), height, width)
    weight = torch.randn(pick((64, 70, 130)), x.shape[1], 3, 3)
    x[0, 0, 0, 0] = pick((1, math.nan))  # It must stay in its own windows.

    def function(call, x):
        return call("convolution.out", x, weight, None, [1], [1], [1], False, [0], 1)

    actual = execute(trace(function, x)[0], [x])[0]
    exact = F.conv2d(x.double(), weight.double(), None, 1, 1)
    assert torch.equal(actual.isnan(), exact.isnan())
    assert_near(actual.nan_to_num(), exact.nan_to_num(), 1e-5)


def test_bf16_leaves_a_convolution_to_winograd_where_that_is_faster():
    torch.manual_seed(0)
    x, weight = torch.randn(1, 64, 40, 40), torch.randn(64, 64, 3, 3)
    call = Tracer([x], dynamic=False)
    call("convolution.out", x, weight, None, [1], [1], [1], False, [0], 1)
    factors = map(as_multiplied if ISA == "amx" else torch.Tensor.double, (x, weight))
    assert_near(execute(call.finish(), [x], "bf16")[0], F.conv2d(*factors, None, 1, 1), 1e-5)


@seeded(30)
def test_a_depthwise_window_of_three_by_three(pick):
    channels, stride = pick((2, 16, 40)), pick((1, 2))
    x = torch.randn(2, channels, pick((3, 5, 6, 7, 21)), pick((7, 8, 30)))
    x.view(-1)[pick(range(x.numel()))] = pick((0, math.nan))
    weight, bias = torch.randn(channels, 1, 3, 3), pick((None, torch.randn(channels)))
    padding = [pick((0, 1, 4)), pick((0, 1, 4))]

    def function(call, x):
        y = call("convolution.out", x, weight, bias, [stride], padding, [1], False, [0], channels)
        return call("hardtanh.out", y, -1, 3)

    file, expected = trace(function, x)
    torch.testing.assert_close(execute(file, [x])[0], expected, equal_nan=True)
    assert_threads_change_no_bit(file, [x.nan_to_num()])


@seeded(30)
def test_a_convolution_applies_the_gate_before_it(pick):
    depth, pixels = pick((1, 24, 100, 900)), pick(((2,), (3, 3), (17, 13), (2, 3, 5)))
    x, gate = torch.randn(3, depth, *pixels), torch.rand(3, depth, *[1] * len(pixels))
    weight = torch.randn(pick((1, 24, 100)), depth, *[1] * len(pixels)) / depth**0.5
    bias, residual = torch.randn(len(weight)), torch.randn(3, len(weight), *pixels)
    order = pick((1, -1))

    def function(call, x, gate, residual):
        gated = call("mul.out", *[x, gate][::order])
        y = call("convolution.out", gated, weight, bias, [1], [0], [1], False, [0], 1)
        return call("leaky_relu.out", call("add.out", y, residual, 1), 0.5)

    file, _ = trace(function, x, gate, residual)
    assert operators_called(file, [x, gate, residual]) == ["gated_convolution"]
    assert_threads_change_no_bit(file, [x, gate, residual])
    corner = (..., *[slice(1)] * len(pixels))
    for inputs in (
        (x, gate, residual),
        (x[:1], gate, residual),
        (x, gate[:1], residual),
        (x, gate[:, :1], residual),
        (x[:1][corner], gate[:1], residual[:1][corner]),
    ):
        assert_near(execute(file, inputs)[0], trace(function, *inputs)[1], 1e-5)


@pytest.mark.parametrize("change", ["stride", "padding", "groups", "gate", "reader"])
def test_a_gate_that_a_convolution_cannot_apply_stays_a_call(change):
    torch.manual_seed(0)
    x, gate = torch.randn(2, 8, 5, 5), torch.rand(2, 8, 1, 5 if change == "gate" else 1)
    stride, padding, groups = (1 + (change == name) for name in ("stride", "padding", "groups"))
    weight = torch.randn(8, 8 // groups, 1, 1)

    def function(call, x, gate):
        gated = call("mul.out", x, gate)
        geometry = [stride], [padding - 1], [1], False, [0], groups
        y = call("convolution.out", gated, weight, None, *geometry)
        return call("add.out", y, gated, 1) if change == "reader" else y

    file, expected = trace(function, x, gate)
    assert "gated_convolution" not in operators_called(file, [x, gate])
    assert_near(execute(file, [x, gate])[0], expected, 1e-5)


@seeded(20)
def test_a_batch_of_products(pick):
    batches, rows = pick((2, 4, 9)), pick((1, 6, 50))
    depth, columns = pick(((16, 16), (64, 200), (37, 21), (300, 250)))
    is_turned, is_constant = pick((False, True)), pick((False, True))
    a = torch.randn(batches, rows, depth)
    b = torch.randn(batches, *(depth, columns)[:: -1 if is_turned else 1])
    inputs = [a] if is_constant else [a, b]
    call = Tracer(inputs, dynamic=False)
    expected = call("bmm.out", a, call("permute_copy.out", b, [0, 2, 1]) if is_turned else b)
    file = call.finish()
    assert ("batched_product" in operators_called(file, inputs)) == is_constant
    assert_near(execute(file, inputs)[0], expected, 1e-5)
    assert_threads_change_no_bit(file, inputs)
