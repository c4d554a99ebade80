"""Matrix products and convolutions, at sizes that reach each of their kernels."""

import math

import pytest
import torch
from products import SMALL_GPU, assert_near, calls, check, convolve, launching, load, misaligned
from torch.nn import functional as F
from tracer import trace


@pytest.fixture(autouse=True)
def without_cublas(monkeypatch):
    monkeypatch.setenv("PTERUN_CUBLASLT", "off")
    torch.manual_seed(0)


TILES = [
    ((33, 70, 37), "cuda", "Multiply32"),
    ((9, 1030, 34), "cuda", "Multiply32 FinishProduct"),
    ((61, 76, 125), SMALL_GPU, "Multiply64"),
    ((36, 3100, 35), SMALL_GPU, "Multiply64 FinishProduct"),
    ((250, 52, 125), SMALL_GPU, "Multiply128"),
]


@pytest.mark.parametrize("layout", ["rows", "columns", "misaligned"])
@pytest.mark.parametrize(("sizes", "device", "kernels"), TILES)
def test_each_tile_reads_any_layout(sizes, device, kernels, layout):
    rows, depth, columns = sizes

    def read(call, x):
        if layout == "columns":
            return call("permute_copy.out", x, [1, 0])
        return misaligned(call, x) if layout == "misaligned" else x

    def stored(lines):
        shape = (depth, lines) if layout == "columns" else (lines, depth + (layout != "rows"))
        return torch.randn(shape)

    def function(call, a, b, addend):
        right = call("permute_copy.out", read(call, b), [1, 0])
        return call("addmm.out", addend, read(call, a), right, 0.5, -2)

    inputs = stored(rows), stored(columns), torch.randn(rows, 1)
    check(function, *inputs, kernels=kernels, device=device)


def test_a_batch_is_split_and_the_order_of_blocks_changes_no_bit(driver):
    inputs = torch.randn(3, 10, 900), torch.randn(3, 900, 7)
    kernels = "Multiply32 FinishProduct"
    method = check(lambda call, a, b: call("bmm.out", a, b), *inputs, kernels=kernels)
    first = method(*inputs)[0]
    driver.configure(seed=5)
    assert torch.equal(first, method(*inputs)[0])


@pytest.mark.parametrize(("rows", "depth"), [(1, 64), (3, 516), (4, 1100), (7, 132)])
@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_a_few_rows(rows, depth, precision):
    weight, bias = torch.randn(19, depth).bfloat16().float(), torch.randn(19)
    inputs = torch.randn(1, rows, depth), torch.randn(1, rows, 19)

    def function(call, x, residual):
        return call("add.out", call("linear.out", x, weight, bias), residual, 1)

    check(function, *inputs, kernels="MultiplyFewRows", precision=precision)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("depth", [301, 300])
def test_half_precision_is_summed_in_float32(dtype, depth):
    x, weight = torch.rand(11, depth).to(dtype), torch.rand(depth, 5).to(dtype)
    expected = (x.double() @ weight.double()).to(dtype)
    for inputs in ([x], [x, weight]):
        file, _ = trace(lambda call, *_: call("mm.out", x, weight), *inputs)
        assert_near(load(file)(*inputs)[0], expected, torch.finfo(dtype).eps)


ACTIVATIONS = {
    "relu": lambda call, x: call("relu.out", x),
    "hardtanh": lambda call, x: call("hardtanh.out", x, -1, 2),
    "gelu": lambda call, x: call("gelu.out", x, "none"),
    "gelu_tanh": lambda call, x: call("gelu.out", x, "tanh"),
    "silu": lambda call, x: call("mul.out", x, call("sigmoid.out", x)),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("depth", [12, 600])
def test_a_linear_layer_takes_the_calls_after_it_and_keeps_a_nan(activation, depth):
    weight, bias = torch.randn(depth, 9) / math.sqrt(depth), torch.randn(9)
    inputs = torch.randn(10, depth), torch.randn(2, 5, 9)
    inputs[0][3, 1] = math.nan

    def function(call, x, residual):
        y = call("view_copy.out", call("mm.out", x, weight), [2, 5, 9])
        y = call("add.out", residual, call("add.out", y, bias, 1), 1)
        return ACTIVATIONS[activation](call, y)

    assert calls(check(function, *inputs, bound=2e-6), *inputs) == ["cuda_linear"]


def test_a_weight_that_is_expanded_over_a_batch_is_one_matrix():
    weight, x = torch.randn(6, 5), torch.randn(3, 4, 6)

    def function(call, x):
        return call("bmm.out", x, call("expand_copy.out", weight, [3, 6, 5], False))

    assert calls(check(function, x), x) == ["cuda_linear"]


@pytest.mark.parametrize("is_convolution", [False, True])
def test_a_residual_may_turn_out_larger_than_the_product(is_convolution):
    weight, bias = torch.randn(4, 4, 1), torch.randn(4)

    def function(call, x, residual):
        if is_convolution:
            y = convolve(call, x, weight, bias)
        else:
            y = call("linear.out", x, weight[..., 0], bias)
        return call("relu.out", call("add.out", y, residual, 1))

    x, residual = torch.randn(3, 4, 4), torch.randn(3, 4, 4)
    method = check(function, x, residual)
    assert len(calls(method, x, residual)) == 1
    assert_near(method(x[:1], residual)[0], trace(function, x[:1], residual)[1])


@pytest.mark.parametrize(("precision", "size"), [("f32", 4), ("bf16", 2)])
def test_a_weight_is_held_once(driver, precision, size):
    weight, x = torch.randn(512, 96), torch.randn(1, 512)

    def function(call, x):
        return call("mul.out", call("mm.out", x, weight), call("mm.out", x, weight))

    file, _ = trace(function, x)
    with driver.counting() as counts:
        load(file, precision=precision)(x)
    assert 1 <= counts["uploaded_bytes"] / (size * weight.numel()) < 1.1


CONVOLUTIONS = [
    ((1, 3, 15, 14), (10, 3, 5, 5), {"stride": 2, "padding": 2}, "cuda", "Convolve32"),
    ((1, 72, 4, 5), (33, 72, 3, 3), {"padding": 1}, "cuda", "Convolve32 FinishConvolution"),
    ((2, 8, 8, 8), (60, 8, 3, 3), {"padding": 2, "dilation": 2}, SMALL_GPU, "Convolve64"),
    ((1, 4, 250), (120, 4, 13), {"padding": 6}, SMALL_GPU, "Convolve128"),
    ((2, 5, 3, 4, 5), (6, 5, 2, 3, 2), {"padding": 1}, "cuda", "Convolve32"),
    ((2, 8, 6, 5), (34, 4, 3, 1), {"groups": 2}, "cuda", "Convolve32"),
    ((1, 160, 3, 3), (32, 80, 3, 3), {"groups": 2}, "cuda", "Convolve32 FinishConvolution"),
    ((2, 12, 4, 5), (7, 12, 1, 1), {}, "cuda", "Multiply32"),
    ((1, 8, 4, 3), (8, 5, 3, 4), {"stride": 3, "padding": 1, "extra": 2}, "cuda", "Convolve32"),
    (
        (2, 8, 7, 6),
        (8, 1, 3, 3),
        {"stride": 2, "padding": 1, "groups": 8},
        "cuda",
        "ConvolveDepthwise",
    ),
    ((1, 4, 9, 8), (4, 1, 7, 5), {"padding": 3, "groups": 4}, "cuda", "ConvolveDepthwise"),
    ((1, 4, 9), (4, 1, 4), {"dilation": 2, "groups": 4, "extra": 1}, "cuda", "ConvolveDepthwise"),
    ((2, 6, 5, 5), (9, 2, 3, 3), {"padding": 1, "groups": 3}, "cuda", "ConvolveDirectly"),
    (
        (1, 6, 3, 4),
        (6, 2, 2, 3),
        {"stride": 2, "groups": 2, "extra": 1},
        "cuda",
        "ConvolveDirectly",
    ),
]


@pytest.mark.parametrize(("shape", "filter_shape", "window", "device", "kernels"), CONVOLUTIONS)
def test_a_convolution_takes_its_norm_residual_and_activation(
    shape, filter_shape, window, device, kernels
):
    x, weight = torch.randn(shape), torch.randn(filter_shape)
    residual = torch.randn_like(trace(lambda call, x: convolve(call, x, weight, **window), x)[1])
    bias, *parameters = torch.rand(5, residual.shape[1]).add(0.5).unbind()

    def function(call, x, residual):
        y = convolve(call, x, weight, bias, **window)
        y = call("_native_batch_norm_legit_no_training.out", y, *parameters, 0.1, 1e-5)[0]
        return ACTIVATIONS["silu"](call, call("add.out", y, residual, 1))

    method = check(function, x, residual, kernels=kernels, device=device)
    assert calls(method, x, residual) == ["cuda_convolution"]


@pytest.mark.parametrize("groups", [1, 4])
def test_a_convolution_does_the_uneven_padding_before_it(groups):
    x, weight = torch.randn(1, 4, 6, 7), torch.randn(4, 4 // groups, 3, 3)

    def function(call, x):
        padded = call("constant_pad_nd.out", x, [0, 1, 2, 0], 0)
        return convolve(call, padded, weight, stride=2, padding=1, groups=groups)

    assert calls(check(function, x), x) == ["cuda_convolution"]


@pytest.mark.parametrize(
    ("channels", "groups", "kernels"),
    [
        (4, 1, "Convolve32"),
        (72, 1, "Convolve32 FinishConvolution"),
        (4, 4, "ConvolveDepthwise"),
        (4, 2, "ConvolveDirectly"),
    ],
)
def test_padding_does_not_turn_an_infinite_weight_into_nan(channels, groups, kernels):
    x, weight = torch.rand(1, channels, 4, 4) + 1, torch.randn(4, channels // groups, 3, 3)
    weight[1, 0, 0, 0] = 0
    expected = F.conv2d(x, weight, padding=1, groups=groups)
    weight[1, 0, 0, 0] = expected[0, 1, 1:, 1:] = math.inf
    file, _ = trace(lambda call, x: convolve(call, x, weight, padding=1, groups=groups), x)
    with launching(kernels):
        assert_near(load(file)(x)[0], expected)
