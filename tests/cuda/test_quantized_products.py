"""Linear layers on int8 and int4 weights, at sizes that reach each of their kernels."""

import math

import pytest
import torch
from products import SMALL_GPU, assert_near, calls, launching, load, misaligned
from torch.nn import functional as F
from tracer import Tracer, trace

import pterun


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Layer:
    def __init__(self, columns, depth, blocks, bits, scale_dtype=torch.float32):
        numbers = torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), (columns, depth))
        nibbles = (F.pad(numbers, (0, depth % 2), value=5) + 8).byte()
        self.weight = (
            numbers.to(torch.int8) if bits == 8 else nibbles[:, ::2] | nibbles[:, 1::2] << 4
        )
        self.scales = (torch.rand(columns, blocks) + 0.5).to(scale_dtype)
        self.real = numbers * self.scales.double().repeat_interleave(depth // blocks, 1)
        self.bias = torch.randn(columns)

    def __call__(self, call, x, rounded_axes, low=None):
        result = (x.double() @ self.real.T + self.bias).float()
        arguments = x, self.weight, self.scales, self.bias, low, None, x.shape[-1], rounded_axes
        name = "pterun::quantized_weight_linear"
        return call.write(name, arguments, result if low is None else result.clamp(min=low))


def whole_steps(rows, depth):
    """Each row spans 255 steps of a power of two, so that rounding leaves it as it is."""
    x = torch.randint(256, (rows, depth)).float()
    x[:, :2] = torch.tensor([0, 255])
    return (x - torch.randint(256, (rows, 1))) * 2.0 ** torch.randint(-9, -5, (rows, 1))


# With rounding and without.
CASES = [
    ((1, 70, 64, 2), "DecodeInt{}", "DecodeInt{}Unrounded"),
    ((1, 100, 576, 18), "DecodeInt{}", "DecodeInt{}Unrounded"),
    ((1, 35, 4224, 33), "DecodeInt{}", "DecodeInt{}Unrounded"),
    ((3, 41, 1024, 1), "DecodeInt{}FourRows", "DecodeInt{}Unrounded"),
    ((6, 20, 96, 3), "DecodeInt{}FourRows", "MultiplyQuantized32"),
    ((2, 3, 8224, 1), "DecodeInt{}", "MultiplyQuantized32 FinishProduct"),
    ((2, 9, 96, 12), "RoundSlices MultiplyQuantized32", "MultiplyQuantized32"),
    ((9, 9, 13, 1), "RoundSlices MultiplyQuantized32", "MultiplyQuantized32"),
    ((40, 125, 96, 3), "RoundSlices MultiplyQuantized64", "MultiplyQuantized64"),
]


@pytest.mark.parametrize("rounded_axes", [1, 0])
@pytest.mark.parametrize(("bits", "scale_dtype"), [(4, torch.bfloat16), (8, torch.float32)])
@pytest.mark.parametrize("case", CASES)
def test_each_kernel(case, bits, scale_dtype, rounded_axes):
    rows, columns, depth, blocks = case[0]
    layer, x = Layer(columns, depth, blocks, bits, scale_dtype), whole_steps(rows, depth)
    file, expected = trace(lambda call, x: layer(call, x, rounded_axes, low=-3), x)
    with launching(case[2 - rounded_axes].format(bits)):
        (actual,) = load(file, SMALL_GPU)(x)
    # The terms cancel, so it is their size that bounds the error.
    limit = 1e-6 * (x.abs().max() * layer.real.abs().sum(1).max()).item()
    torch.testing.assert_close(actual, expected, rtol=0, atol=limit)


@pytest.mark.parametrize("passes_off", ["", "all"])
@pytest.mark.parametrize("rounded_axes", [1, 2])
@pytest.mark.parametrize("rows", [2, 3])
def test_it_rounds_as_the_cpu_does(rows, rounded_axes, passes_off, monkeypatch):
    layer, x = Layer(11, 64, 2, 4), torch.randn(4, rows, 64)
    x[0], x[1, 0, 7], x[2, 1, 9] = 0, math.nan, -math.inf
    x[3] = x[3].abs()
    file, _ = trace(lambda call, x: layer(call, x, rounded_axes), x)
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", passes_off)
    (actual,) = load(file)(x)
    assert_near(actual, pterun.load(file)(x)[0])
    assert torch.equal(actual[0], layer.bias.expand(rows, -1))


def test_a_misaligned_input_goes_to_the_tiles():
    layer, x = Layer(11, 64, 2, 4), torch.randn(1, 65)
    file, expected = trace(lambda call, x: layer(call, misaligned(call, x), 0), x)
    with launching("MultiplyQuantized32"):
        assert_near(load(file)(x)[0], expected)


@pytest.mark.parametrize("rows", [1, 9])
def test_layers_on_one_input_are_one_call(rows):
    layers = [Layer(columns, 64, 2, 4) for columns in (300, 7, 130, 5)]
    x = whole_steps(rows, 64) / 16
    call = Tracer([x])
    results = [layer(call, x, 1) for layer in layers]
    results[1] = call("mul.out", call("sigmoid.out", results[1]), results[1])
    method = load(call.finish(results), SMALL_GPU)
    assert calls(method, x) == ["cuda_quantized_linear"] * 2
    for actual, expected in zip(method(x), results, strict=True):
        assert_near(actual, expected)


@pytest.mark.parametrize(
    ("rows", "depth", "groups", "kernels"),
    [(1, 128, 4, "DecodeInt8Unrounded"), (12, 50, 3, "MultiplyQuantized32")],
)
def test_mixed_linear(rows, depth, groups, kernels):
    x, scales = torch.randn(rows, depth), torch.rand(37, groups) + 0.5
    weight = torch.randint(-128, 128, (37, depth), dtype=torch.int8)
    expected = x @ (weight * scales.repeat_interleave(math.ceil(depth / groups), 1)[:, :depth]).T
    name, arguments = "quantized_decomposed::mixed_linear.out", (x, weight, scales, None, None)
    file, _ = trace(lambda call, _: call.write(name, arguments, expected), x)
    with launching(kernels):
        assert_near(load(file)(x)[0], expected)
