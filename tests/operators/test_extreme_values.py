"""Passes change rounding and nothing else, even on NaN, outliers and the ends of the range."""

import math
import random

import pytest
import torch
from emulated import execute
from random_graphs import RandomGraph
from test_fused_attention import attention
from torch.nn import functional as F
from tracer import operators_called, trace

import pterun

LOWEST = torch.finfo().min
NO_DATA = [math.nan, math.inf, -math.inf, -9999.0, 1e6, 1e20, LOWEST]


def convolution(weight, bias, groups=1):
    return lambda call, x: call(
        "convolution.out", x, weight, bias, [1], [1], [1], False, [0], groups
    )


def assert_each_pixel_is_near(actual, exact):
    """Relative to the pixel's own largest channel, and with the same elements not finite."""
    is_finite = exact.float().isfinite()
    assert torch.equal(actual.isfinite(), is_finite)
    error = (actual - exact).where(is_finite, 0).abs().amax(1)
    assert (error <= 2e-5 * exact.where(is_finite, 0).abs().amax(1)).all()


def winograd_layer(channels, outputs):
    torch.manual_seed(0)
    return torch.randn(2, channels, 30, 27), torch.randn(outputs, channels, 3, 3) / channels / 3


@pytest.mark.parametrize(
    ("image", "shape", "dilation"),
    [
        ((32, 30, 27), (32, 32, 3, 3), 1),
        ((48, 30, 27), (70, 48, 3, 3), 1),
        ((40, 36, 28), (70, 40, 3, 3), 2),
        ((64, 29, 23), (160, 32, 3, 3), 1),
        ((40, 31, 27), (70, 40, 5, 5), 1),
        ((80, 1, 200), (70, 80, 1, 3), 1),
        ((80, 200), (70, 80, 3), 1),
        ((24, 301), (24, 24, 7), 3),
        ((40, 19, 7), (70, 40, 11, 1), 1),
    ],
)
def test_the_layers_here_do_take_winograds_method(monkeypatch, image, shape, dilation):
    torch.manual_seed(0)
    x, weight = torch.randn(2, *image), torch.randn(shape)
    geometry = [1], [0], [dilation], False, [0], image[0] // shape[1]
    file, _ = trace(lambda call, x: call("convolution.out", x, weight, None, *geometry), x)
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "allow_winograd")
    (direct,) = pterun.load(file)(x)
    monkeypatch.delenv("PTERUN_DISABLE_PASSES")
    assert (pterun.load(file)(x)[0] != direct).any(1).float().mean() > 0.99


@pytest.mark.parametrize("value", [*NO_DATA, 300.0, 0.0, 1e-6])
@pytest.mark.parametrize("sizes", [(32, 32), (48, 70)])
def test_a_pixel_reaches_only_the_windows_that_hold_it(sizes, value):
    x, weight = winograd_layer(*sizes)
    for offset in range(4):
        x[0, offset, 1 + 9 * offset, offset] = value
        x[0, :, 5 * offset, 13 + offset] = value
    x[1, :, 3:21, 6:] = value
    x[1, :, 10, 15] = 1
    actual = execute(trace(convolution(weight, None), x)[0], [x])[0]
    assert_each_pixel_is_near(actual, F.conv2d(x.double(), weight.double(), padding=1))


@pytest.mark.parametrize("value", [math.nan, 300.0, 1000.0, 3000.0, 1e6])
@pytest.mark.parametrize("taps", [5, 7])
def test_a_pixel_reaches_only_the_large_windows_that_hold_it(taps, value):
    torch.manual_seed(0)
    x, weight = torch.randn(1, 64, 50, 50), torch.randn(32, 64, taps, taps) / 8 / taps
    x[0, 0, ::13, ::13] = value
    actual = execute(trace(convolution(weight, None), x)[0], [x])[0]
    assert_each_pixel_is_near(actual, F.conv2d(x.double(), weight.double(), padding=1))


@pytest.mark.parametrize("value", [*NO_DATA, 300.0, 0.0, 1e-6])
@pytest.mark.parametrize("taps", [3, 7, 11])
def test_a_sample_reaches_only_the_windows_that_hold_it(taps, value):
    torch.manual_seed(0)
    x, weight = torch.randn(2, 80, 1, 200), torch.randn(70, 80, 1, taps) / 80 / taps
    for offset in range(4):
        x[0, offset, 0, 25 * offset] = x[0, :, 0, 101 + 25 * offset] = value
    x[1, :, 0, 30:91] = value
    x[1, :, 0, 60] = 1
    geometry = [1], [0, taps // 2], [1], False, [0], 1
    file, _ = trace(lambda call, x: call("convolution.out", x, weight, None, *geometry), x)
    exact = torch.convolution(x.double(), weight.double(), None, *geometry)
    assert_each_pixel_is_near(execute(file, [x])[0], exact)


def test_an_outlier_is_found_beside_a_band_of_larger_numbers():
    x, weight = winograd_layer(32, 32)
    x[:, 0] *= 1e6
    weight[:, 0] /= 1e6
    x[:, 1, 13, 10] = 1e6
    actual = execute(trace(convolution(weight, None), x)[0], [x])[0]
    assert_each_pixel_is_near(actual, F.conv2d(x.double(), weight.double(), padding=1))


def test_a_tile_that_is_done_again_has_the_whole_epilogue():
    x, weight = winograd_layer(48, 70)
    x[0, 0, 12, 12], x[1, 3, 29, 26] = math.nan, -9999
    bias, *norm = torch.rand(5, 70) + 0.5
    residual = torch.randn(2, 70, 30, 27)

    def function(call, x, residual):
        y = convolution(weight, bias)(call, x)
        y = call("_native_batch_norm_legit_no_training.out", y, *norm, 0.1, 1e-5)[0]
        y = call("hardtanh.out", call("add.out", y, residual, 1), -1, 2)
        return call("tanh.out", y)

    file, expected = trace(function, x, residual)
    assert operators_called(file, [x, residual]) == ["convolution"]
    torch.testing.assert_close(execute(file, [x, residual])[0], expected, equal_nan=True)


@pytest.mark.parametrize(("inputs", "weights"), [(1e37, 1e-3), (1e-3, 3e38), (1e-36, 1e3)])
def test_winograds_transforms_keep_the_range(inputs, weights):
    x, weight = winograd_layer(32, 32)
    x, weight = x.clamp(-3, 3) * 10 * inputs, weight / weight.abs().max() * weights
    actual = execute(trace(convolution(weight, None), x)[0], [x])[0]
    assert_each_pixel_is_near(actual, F.conv2d(x.double(), weight.double(), padding=1))


@pytest.mark.parametrize(
    ("inputs", "weights", "factor"),
    [(2.0**127, 2.0**-4, 64.0), (2.0**-100, 2.0**100, 2.0**40), (2.0**100, 2.0**-100, 2.0**-60)],
    ids=["terms that cancel", "large weights", "small weights"],
)
@pytest.mark.parametrize("shape", [(4, 6, 6), (32, 30, 27), (20, 3, 4, 9)], ids=str)
@pytest.mark.parametrize("is_depthwise", [False, True])
def test_a_batch_norm_scales_the_sum_and_not_its_terms(
    is_depthwise, shape, inputs, weights, factor
):
    channels, axes = shape[0], len(shape) - 1
    x = torch.full((1, *shape), inputs)
    weight = torch.zeros(channels, 1 if is_depthwise else channels, 3**axes)
    weight[:, 0, 0], weight[:, -1, -1] = weights, -weights * (1 - 2**-6)
    weight = weight.unflatten(2, [3] * axes)
    zeros, ones = torch.zeros(channels), torch.ones(channels)

    def function(call, x):
        groups = channels if is_depthwise else 1
        y = call("convolution.out", x, weight, None, [1], [0], [1], False, [0], groups)
        name = "_native_batch_norm_legit_no_training.out"
        return call("abs.out", call(name, y, ones * factor, zeros, zeros, ones, 0.1, 0.0)[0])

    file, expected = trace(function, x)
    assert operators_called(file, [x]) == ["convolution"]
    assert (expected == inputs * weights / 64 * factor).all()
    torch.testing.assert_close(execute(file, [x])[0], expected, rtol=1e-3, atol=0)


def test_a_bias_is_added_to_the_whole_sum():
    x, weight = torch.zeros(2, 3000), torch.ones(3000, 20)
    x[:, 0], x[:, -1] = 3e38, -3e38

    def function(call, x):
        return call("add.out", call("mm.out", x, weight), torch.full((20,), 3e38), 1)

    file, expected = trace(function, x)
    assert torch.equal(execute(file, [x])[0], expected)


def assert_attends_as_written(function, inputs, precision="f32", bound=1e-4):
    file, expected = trace(function, *inputs)
    assert "attention" in operators_called(file, inputs)
    assert expected.isfinite().all()
    torch.testing.assert_close(execute(file, inputs, precision)[0], expected, rtol=bound, atol=0)


QUERIES = pytest.mark.parametrize("queries", [1, 60])


@QUERIES
@pytest.mark.parametrize(("precision", "bound"), [("f32", 1e-4), ("bf16", 2e-2)])
@pytest.mark.parametrize("size", [1e-36, 1e25, 3e38])
def test_attention_averages_values_of_any_size(queries, size, precision, bound):
    torch.manual_seed(0)
    query, key = torch.randn(1, 2, queries, 8) / 4, torch.randn(1, 2, 301, 8)
    inputs = query, key, (torch.rand(1, 2, 301, 5) + 1) / 2 * size, torch.zeros(1)
    assert_attends_as_written(attention(True, False, False), inputs, precision, bound)


@QUERIES
@pytest.mark.parametrize(("before", "after"), [(1e-3, 1), (1e-3, 0.5), (1e-2, 100), (1e-2, 1e4)])
def test_attention_scales_before_a_product_that_would_overflow(queries, before, after):
    def function(call, query, key, value):
        query, key = (call("mul.Scalar_out", x, before) for x in (query, key))
        scores = call("mul.Scalar_out", call("bmm.out", query, key), after)
        return call("bmm.out", call("_softmax.out", scores, -1, False), value)

    torch.manual_seed(0)
    query, key = torch.zeros(1, queries, 64), torch.zeros(1, 64, 9)
    query[:, :, 0], query[:, :, 16], key[:, 0], key[:, 16] = 2.0**66, 2.0**66, 2.0**66, -(2.0**66)
    key[:, 16, 4] /= 1 + 2**-6
    assert_attends_as_written(function, (query, key, torch.rand(1, 9, 3)))


@QUERIES
@pytest.mark.parametrize(("gap", "size"), [(75, 1e38), (75, 1.0), (86, 1e38)])
def test_a_tiny_weight_still_counts(queries, gap, size):
    value = torch.tensor([0, size]).view(1, 1, 2, 1)
    mask = torch.tensor([0.0, -gap])
    inputs = torch.zeros(1, 1, queries, 4), torch.zeros(1, 1, 2, 4), value, mask
    assert_attends_as_written(attention(False, False, True), inputs)


@QUERIES
@pytest.mark.parametrize(("scores", "mask"), [((0, 1e35), -1e31), ((-3e38, 1e38), LOWEST)])
def test_a_score_can_outweigh_its_mask(queries, scores, mask):
    key = torch.tensor(scores).view(1, 1, 2, 1)
    value, query = torch.tensor([1.0, 2.0]).view(1, 1, 2, 1), torch.ones(1, 1, queries, 1) / 0.35
    inputs = query, key, value, torch.tensor([0, mask])
    assert_attends_as_written(attention(True, False, True), inputs)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("token", [1, 40, 135])
def test_causal_attention_reads_no_later_token(token, value):
    def attend(*inputs):
        def function(call, *inputs):
            call.write("llama::custom_sdpa.out", (*inputs, 0, None, 0.0, True, None), inputs[0])

        return execute(trace(function, *inputs)[0], inputs)[0]

    torch.manual_seed(0)
    query, keys, values = (torch.randn(1, 150, heads, 8) for heads in (4, 2, 2))
    expected = attend(query, keys, values)
    values[0, token, 1, 3] = expected[0, token:, 2:, 3] = value
    torch.testing.assert_close(attend(query, keys, values), expected, equal_nan=True)


@pytest.mark.parametrize("name", ["sigmoid.out", "_softmax.out"])
def test_the_logarithm_of_a_tiny_probability_is_finite(name):
    x = torch.linspace(-88, 0, 200)

    def function(call, x):
        arguments = (0, False) if "softmax" in name else ()
        return call("log.out", call(name, call("add.Scalar_out", x, 0, 1), *arguments))

    file, expected = trace(function, x)
    torch.testing.assert_close(execute(file, [x])[0], expected)


@pytest.mark.parametrize("seed", range(60))
def test_no_pass_spreads_a_nan(seed, monkeypatch):
    graph, generator = RandomGraph(seed), random.Random(seed)
    inputs = [x.clone() for x in graph.inputs]
    inputs[0][tuple(generator.randrange(size) for size in inputs[0].shape)] = math.nan
    optimized = pterun.load(graph.file)(*inputs)
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "all")
    for actual, plain in zip(optimized, pterun.load(graph.file)(*inputs), strict=True):
        assert torch.equal(actual.isnan(), plain.isnan())


def test_a_softplus_keeps_its_relative_precision_at_both_ends():
    x = torch.cat(
        [torch.linspace(-87, 88, 5003), torch.tensor([math.nan, math.inf, -math.inf, 89])]
    )
    file, _ = trace(lambda call, x: call("log1p.out", call("exp.out", x)), x)
    exact = x.double().exp().log1p().where(x != 89, math.inf)
    actual = execute(file, [x])[0].double()
    torch.testing.assert_close(actual, exact, rtol=5e-7, atol=0, equal_nan=True)


def test_a_gelu_is_near_everywhere():
    x = torch.cat([torch.linspace(-9, 9, 20011), torch.tensor([1e-30, 3e38, -3e38, math.nan])])
    actual = execute(trace(lambda call, x: call("gelu.out", x, "none"), x)[0], [x])[0]
    share = F.gelu(x.double()) / x
    torch.testing.assert_close(actual.double() / x, share, rtol=0, atol=5e-7, equal_nan=True)
