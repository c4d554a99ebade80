"""Windows over row-major images, which have vectors along their lines."""

import math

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


@seeded(40)
def test_pooling_of_wide_planes(pick):
    x = torch.randn(2, 3, pick((1, 5)), pick((48, 131, 1100)))
    x.view(-1)[pick(range(x.numel()))] = pick((0, math.nan))
    window = [pick((1, len(x[0, 0]))), pick((2, 3, 5))], [2, pick((1, 2, 3, 4))], [0, pick((0, 1))]
    ceil_mode, counts_padding, dilation = pick((False, True)), pick((False, True)), pick((1, 2))

    def function(call, x):
        call("avg_pool2d.out", x, *window, ceil_mode, counts_padding, None)

    file, _ = trace(function, x)
    expected = F.avg_pool2d(x, *window, ceil_mode, counts_padding)
    torch.testing.assert_close(execute(file, [x])[0], expected, equal_nan=True)
    call = Tracer([x])
    maxima, _ = call("max_pool2d_with_indices.out", x, *window, [1, dilation], ceil_mode)
    actual = execute(call.finish([maxima]), [x])[0]
    torch.testing.assert_close(actual, maxima, rtol=0, atol=0, equal_nan=True)


@seeded(40)
def test_pooling_of_many_lines_and_of_long_ones(pick):
    sizes = pick(((1, 3, 9000), (3, 90, 9), (2, 11, 37), (5, 6, 40)))
    x = torch.randn(2, pick((1, 2)), *sizes)
    x.view(-1)[pick(range(x.numel()))] = pick((0, math.nan, -math.inf))
    taps = [pick((1, len(x[0, 0]))), pick((1, 2, 3)), pick((2, 3, 9))]
    window = taps, [pick((1, 2)), pick((1, 3)), pick((1, 2, 3, 4, 9))], [n // 2 for n in taps]
    options = pick((False, True)), pick((False, True)), pick((None, None, -3))
    file, expected = trace(lambda call, x: call("avg_pool3d.out", x, *window, *options), x)
    torch.testing.assert_close(execute(file, [x])[0], expected, equal_nan=True)
    assert_threads_change_no_bit(file, [x.nan_to_num(0, 0, 0)])
    call = Tracer([x])
    maxima, _ = call("max_pool3d_with_indices.out", x, *window, [1, pick((1, 2)), 1], options[0])
    actual = execute(call.finish([maxima]), [x])[0]
    torch.testing.assert_close(actual, maxima, rtol=0, atol=0, equal_nan=True)


@seeded(24)
def test_adaptive_pooling_of_few_planes(pick):
    x = torch.randn(3, pick((1, 2)), pick((1, 10, 70)), pick((9, 100, 7000)))
    x.view(-1)[pick(range(x.numel()))] = pick((0, math.nan))
    sizes = [pick((1, 7, 16)), pick((1, 7, 16, 4000))]
    file, expected = trace(lambda call, x: call("_adaptive_avg_pool2d.out", x, sizes), x)
    torch.testing.assert_close(execute(file, [x])[0], expected, equal_nan=True)
    call = Tracer([x])
    maxima, _ = call("adaptive_max_pool2d.out", x, sizes)
    actual = execute(call.finish([maxima]), [x])[0]
    torch.testing.assert_close(actual, maxima, rtol=0, atol=0, equal_nan=True)


@seeded(32)
def test_resizing_many_narrow_planes(pick):
    x = torch.randn(2, pick((1, 45)), pick((1, 2, 9, 300)), pick((1, 5, 14, 33, 150)))
    sizes = [max(1, int(n * pick((0.25, 0.5, 0.7, 1, 1.5, 3)))) for n in x.shape[2:]]
    aligns = pick((False, True))
    file, expected = trace(
        lambda call, x: call("upsample_bilinear2d.vec_out", x, sizes, aligns, None), x
    )
    assert_near(execute(file, [x])[0], expected, 1e-5)
    assert_threads_change_no_bit(file, [x])


@seeded(60)
def test_strided_convolutions_of_few_channels(pick):
    groups, inputs, outputs = pick(
        ((1, 1, 1), (1, 2, 3), (3, 1, 1), (2, 1, 2), (2, 3, 2), (9, 2, 4), (1, 2, 11), (2, 1, 18))
    )
    sizes = pick(((2100,), (30, 41), (7, 150), (9, 10, 35)))
    taps, stride = ([pick(some) for _ in sizes] for some in ((1, 2, 3, 7), (1, 1, 2, 3, 4)))
    geometry = stride, [pick((0, n // 2)) for n in taps], [1], False, [0], groups
    x, weight = (
        torch.randn(2, groups * inputs, *sizes),
        torch.randn(groups * outputs, inputs, *taps),
    )
    x.view(-1)[pick(range(x.numel()))] = math.nan
    file, expected = trace(lambda call, x: call("convolution.out", x, weight, None, *geometry), x)
    torch.testing.assert_close(execute(file, [x])[0], expected, rtol=0, atol=1e-4, equal_nan=True)
    assert_threads_change_no_bit(file, [x.nan_to_num()])


@pytest.mark.parametrize("is_transposed", [False, True])
@seeded(20)
def test_taps_that_only_meet_padding_are_dropped(is_transposed, pick):
    height, stride, dilation = pick((1, 2, 3)), pick((1, 1, 2)), pick((1, 1, 3))
    x, weight = torch.randn(2, 6, height, 20), torch.randn(6, 6, pick((13, 15)), 3)
    geometry = [stride], [dilation * (weight.shape[2] // 2), 1], [dilation], is_transposed, [0], 1
    call = Tracer([x], dynamic=False)
    spoilt = weight.clone()
    spoilt[:, :, [0, -1]] = math.nan
    expected = torch.convolution(x, weight, None, *geometry)
    call.write("aten::convolution.out", (x, spoilt, None, *geometry), expected)
    assert_near(execute(call.finish(), [x])[0], expected, 1e-5)


@pytest.mark.parametrize("width", [4, 9, 40, 300])
def test_a_volume_is_padded_by_one_gather(width):
    x = y = torch.randn(2, 3, 5, 9, width)
    call = Tracer([x], dynamic=False)
    for axis in (2, 3, 4):
        positions = torch.arange(-2, x.shape[axis] + 1).clamp(0, x.shape[axis] - 1)
        call.ids[positions] = call.writer.tensor(positions, constant=True)
        indices = [positions if other == axis else None for other in range(5)]
        y = call.write("aten::index.Tensor_out", (y, indices), y.index_select(axis, positions))
    file = call.finish()
    assert torch.equal(execute(file, [x])[0], F.pad(x, (2, 1) * 3, "replicate"))
    assert operators_called(file, [x]).count("index.Tensor_out") == 1
