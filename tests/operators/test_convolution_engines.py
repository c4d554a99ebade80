"""Line tiles, grids, the forms of Winograd's method, wide windows, and transposed convolutions."""

import math
import operator

import pytest
import torch
from emulated import execute
from test_packed_products import assert_gives_the_nearest_integer
from tracer import (
    Tracer,
    assert_near,
    assert_threads_change_no_bit,
    operators_called,
    seeded,
    trace,
)


def assert_convolves(x, weight, *geometry, is_slice=False):
    """With a bias, a residual and an activation. A NaN must stay in its own windows."""
    transposed, groups = geometry[3], geometry[5]
    bias = torch.randn(weight.shape[1] * groups if transposed else len(weight))
    exact = torch.convolution(x.double(), weight.double(), bias.double(), *geometry)
    residual = torch.randn(exact.shape)
    exact = torch.nn.functional.leaky_relu((exact + residual).clamp(min=-2), 0.5)

    channels = x.shape[1]
    if is_slice:
        x = torch.cat([x[:, :3] * math.nan, x, x[:, :2] * math.nan], 1).movedim(1, -1).contiguous()

    def function(call, x, residual):
        if is_slice:
            x = call("permute_copy.out", x, [0, x.dim() - 1, *range(1, x.dim() - 1)])
            x = call("slice_copy.Tensor_out", x, 1, 3, 3 + channels, 1)
        y = call("add.out", call("convolution.out", x, weight, bias, *geometry), residual, 1)
        return call("leaky_relu.out", call("clamp.out", y, -2, None), 0.5)

    file, _ = trace(function, x, residual)
    actual = execute(file, [x, residual])[0]
    assert torch.equal(actual.isnan(), exact.isnan())
    assert_near(actual.nan_to_num(), exact.nan_to_num(), 1e-5)
    assert_threads_change_no_bit(file, [x.nan_to_num(), residual])


@seeded(72)
def test_a_convolution_with_few_inputs_or_outputs(pick):
    groups, inputs, outputs = pick(
        ((1, 3, 16), (1, 1, 70), (1, 4, 21), (1, 20, 7), (3, 16, 16), (2, 9, 8), (2, 2, 24))
    )
    others = pick(((), (1,), (9,), (16,), (3, 4)))
    width, taps, stride = pick((9, 14, 15, 23, 36, 180)), pick((3, 5, 7)), pick((1, 2))
    window = [min(size, pick((1, 2, 3))) for size in others]
    x = torch.randn(pick((1, 2)), groups * inputs, *others, width)
    x[0, 0].view(-1)[pick((0, -1, 5))] = pick((1, math.nan))
    weight = torch.randn(groups * outputs, inputs, *window, taps) / taps
    strides = [*(pick((1, 2, 4)) for _ in others), stride]
    padding = [*(pick((1, 2)) for _ in others), pick((0, taps // 2, taps + 1))]
    dilation = [*(pick((1, 1, 2)) for _ in others), 1]
    assert_convolves(x, weight, strides, padding, dilation, False, [0], groups)


@seeded(36)
def test_an_int8_convolution_with_few_inputs_or_outputs(pick):
    groups, inputs, outputs = pick(((1, 3, 32), (1, 4, 80), (1, 24, 16), (3, 16, 16), (4, 8, 8)))
    sizes = pick((1, 2)), groups * inputs, pick((1, 10)), pick((9, 14, 15, 23, 36))
    x = torch.randint(-128, 128, sizes).to(torch.int8)
    assert_gives_the_nearest_integer(pick, x, groups * outputs, pick((3, 5, 7)), groups)


# As tiles of one height, of two, and of neither; in one band and in several.
GRID_ROWS = 5, 6, 11, 14, 15, 23, 49, 210
# Whole panels, those with a narrower one after them, and a part of a vector.
GRID_COLUMNS = 8, 16, 24, 48, 80, 112, 144, 35


@seeded(32)
def test_a_pointwise_convolution_as_a_grid_of_tiles(pick):
    groups, inputs = pick(((1, 5), (1, 24), (1, 40), (1, 1100), (2, 32)))
    x = torch.randn(1, groups * inputs, 1, pick(GRID_ROWS))
    x[0, 0, 0, pick((0, -1))] = pick((1, math.nan))
    weight = torch.randn(groups * pick(GRID_COLUMNS), inputs, 1, 1) / inputs**0.5
    assert_convolves(x, weight, [1], [0], [1], False, [0], groups, is_slice=pick((False, True)))


@seeded(32)
def test_an_int8_convolution_as_a_grid_of_tiles(pick):
    groups, inputs = pick(((1, 3), (1, 10), (1, 16), (1, 44), (1, 1604), (3, 8)))
    x = torch.randint(-128, 128, (1, groups * inputs, 1, pick(GRID_ROWS))).to(torch.int8)
    unstrided = operator.itemgetter(0)
    assert_gives_the_nearest_integer(unstrided, x, groups * pick(GRID_COLUMNS), 1, groups)


@seeded(36)
def test_a_depthwise_convolution_whose_last_block_and_vector_overlap(pick):
    taps, stride, channels = pick((3, 5, 7)), pick((1, 2)), pick((8, 13, 67, 136))
    x = torch.randn(1, channels, pick((2, 9)), stride * pick((7, 9, 14, 20)) + pick((0, 1)))
    x[0, pick((0, -1)), 0, pick((0, -1))] = pick((1, math.nan, math.inf))
    weight, bias = torch.randn(channels, 1, taps, taps) / taps, torch.randn(channels)
    padding = [taps // 2 + pick((0, 4)), taps // 2 + pick((0, 0, -1, 1))]

    def function(call, x):
        y = call("convolution.out", x, weight, bias, [stride], padding, [1], False, [0], channels)
        return call("hardtanh.out", y, -1, 2)

    file, expected = trace(function, x)
    torch.testing.assert_close(execute(file, [x])[0], expected, equal_nan=True)
    assert_threads_change_no_bit(file, [x.nan_to_num(posinf=0)])


@seeded(48)
def test_a_depthwise_convolution_with_a_wide_or_dilated_window(pick):
    others = pick(((), (3,), (13,), (2, 5)))
    taps, dilation = pick((1, 2, 3, 4, 5, 6, 8, 9, 13, 31)), pick((1, 1, 2, 3))
    x = torch.randn(pick((1, 2)), pick((10, 16, 37)), *others, pick((7, 23, 40, 110)))
    x[0, 0].view(-1)[pick((0, -1, 5))] = pick((1, math.nan))
    window, dilations = [pick((1, 3, 4)) for _ in others], [pick((1, 2, 5)) for _ in others]
    weight = torch.randn(x.shape[1], 1, *window, taps) / taps
    dilations.append(dilation)
    padding = [
        n // 2 * d + pick((0, 0, 2)) for n, d in zip(weight.shape[2:], dilations, strict=True)
    ]
    assert_convolves(x, weight, [1], padding, dilations, False, [0], x.shape[1])


@seeded(16)
def test_a_winograd_convolution_of_a_volume(pick):
    inputs, outputs, sizes = pick(
        ((24, 40, (5, 12, 15)), (140, 70, (3, 8, 8)), (140, 64, (1, 8, 8)))
    )
    x = torch.randn(pick((1, 2)), inputs, *sizes)
    x[0, 0, -1, 0, 0] = pick((1, math.nan))
    weight = torch.randn(outputs, inputs, pick((1, 2, 3, 3)), 3, 3) / 20
    dilation = pick((1, 2))
    geometry = [pick((1, 2)), 1, 1], [dilation, 1, 1], [dilation, 1, 1]
    assert_convolves(x, weight, *geometry, False, [0], 1)


@pytest.mark.parametrize("outputs", [16, 64, 80, 200])
@pytest.mark.parametrize("side", [14, 27, 45])
def test_threads_share_a_winograd_convolution_by_bands_or_by_panels(outputs, side):
    torch.manual_seed(0)
    x, weight = torch.randn(1, 32, side, side), torch.randn(outputs, 32, 3, 3) / 10
    assert_convolves(x, weight, [1], [1], [1], False, [0], 1)


@seeded(20)
def test_a_winograd_convolution_with_groups_or_a_dilation(pick):
    groups, inputs, outputs = pick(((1, 40, 70), (2, 32, 80), (3, 48, 40)))
    dilation = pick(([1, 1], [2, 2], [1, 3], [4, 2]))
    x = torch.randn(pick((1, 2)), groups * inputs, *pick(((16, 16), (31, 47))))
    x[0, -1, 5, 0] = pick((1, math.nan))
    weight, padding = torch.randn(groups * outputs, inputs, 3, 3) / 20, pick((dilation, [0]))
    geometry = [1], padding, dilation, False, [0], groups
    assert_convolves(x, weight, *geometry, is_slice=pick((False, True)))


@seeded(12)
def test_a_winograd_convolution_with_a_larger_window(pick):
    inputs, outputs, sizes = pick(((40, 70, (27, 23)), (136, 48, (16, 32))))
    window, dilation = pick(((5, 5), (7, 7), (3, 6), (9, 8), (5, 3))), pick((1, 1, 2))
    x = torch.randn(1, inputs, *sizes)
    x[0, -1, 5, pick((0, 9))] = pick((1, math.nan))
    weight, padding = (
        torch.randn(outputs, inputs, *window) / 40,
        [n // 2 * dilation for n in window],
    )
    assert_convolves(x, weight, [1], padding, [dilation], False, [0], 1)


@seeded(40)
def test_a_winograd_convolution_along_one_axis(pick):
    inputs, outputs = pick(((24, 24), (40, 70), (72, 33)))
    sizes, axis = pick((((150,), 0), ((301,), 0), ((9, 17), 1), ((19, 7), 0), ((2, 23, 3), 1)))
    taps, dilation = pick((3, 4, 7, 8, 9, 10, 11, 13)), pick((1, 1, 3))

    def along(number, otherwise):
        return [number if i == axis else otherwise for i in range(len(sizes))]

    x = torch.randn(pick((1, 2)), inputs, *sizes)
    x[0, 0].view(-1)[pick((0, -1, 70))] = pick((1, math.nan))
    weight = torch.randn(outputs, inputs, *along(taps, 1)) / 20
    padding = along(dilation * pick((taps // 2, taps - 1, taps + 5)), 0)
    geometry = [1], padding, along(dilation, 1), False, [0], 1
    assert_convolves(x, weight, *geometry, is_slice=pick((False, True)))


@pytest.mark.parametrize("taps", [9, 10, 11, 12])
def test_no_bit_of_a_signal_depends_on_where_the_threads_cut_it(taps):
    torch.manual_seed(0)
    x, weight = torch.randn(1, 64, 256), torch.randn(64, 64, taps) / 20
    assert_convolves(x, weight, [1], [4], [1], False, [0], 1)


@seeded(16)
def test_a_window_that_lies_mostly_beside_the_image(pick):
    inputs, outputs = pick(((16, 7), (40, 130), (1100, 20)))
    x, dilation = (
        torch.randn(pick((1, 2)), inputs, *pick(((1, 1), (2, 3), (7, 9)))),
        pick((1, 4, 9)),
    )
    x[0, 0, 0, 0] = pick((1, math.nan))
    weight = torch.randn(outputs, inputs, 3, 3) / 20
    geometry = [pick((1, 2))], [dilation + pick((0, 0, 3))], [dilation], False, [0], 1
    assert_convolves(x, weight, *geometry, is_slice=pick((False, True)))


@seeded(32)
def test_a_transposed_convolution_whose_taps_meet(pick):
    sizes = pick(((2,), (900,), (7, 9), (20, 33), (3, 4, 5)))
    taps, stride = ([pick(choices) for _ in sizes] for choices in ((3, 4, 9), (1, 2, 3, 5)))
    groups, outputs = pick(((1, 1), (1, 3), (1, 21), (2, 5)))
    x = torch.randn(pick((1, 2)), 6, *sizes)
    x[0, 0].view(-1)[-1] = pick((1, math.nan))
    padding, extra = [pick((0, (n - 1) // 2)) for n in taps], [pick((0, n - 1)) for n in stride]
    geometry = stride, padding, [pick((1, 1, 2))], True, extra, groups
    assert_convolves(x, torch.randn(6, outputs, *taps), *geometry)


@seeded(24)
def test_a_transposed_convolution_whose_taps_do_not_meet(pick):
    sizes = pick(((1,), (300,), (7, 9), (20, 33), (2, 3, 5)))
    taps = [pick((1, 2, 2, 3)) for _ in sizes]
    x = torch.randn(pick((1, 3)), pick((1, 8, 40)), *sizes)
    x[0, 0].view(-1)[-1] = pick((1, math.nan))
    weight = torch.randn(x.shape[1], pick((3, 16, 37)), *taps)
    extra = [pick((0, 0, 0, size - 1)) for size in taps]
    assert_convolves(x, weight, taps, [0], [1], True, extra, 1)


@seeded(24)
def test_a_signal_that_is_viewed_as_a_column_is_convolved_as_it_is(pick):
    transposed, groups, width = pick((False, False, True)), pick((1, 1, 8)), pick((1, 2, 3))
    x, weight = torch.randn(2, 8, 30), torch.randn(8, 8 // groups, pick((1, 3, 4)), width)
    # Three taps across are trimmed to one, and two are not.
    stride, extra = (2, int(transposed)) if width == 2 else (1, 0)
    geometry = [pick((1, 2)), stride], [pick((0, 2)), width // 2], [pick((1, 2)), 1]
    call = Tracer([x], dynamic=False)
    column = call("view_copy.out", x, [2, 8, 30, 1])
    y = call("convolution.out", column, weight, None, *geometry, transposed, [0, extra], groups)
    expected = call("relu.out", call("view_copy.out", y, list(y.shape[:3])))
    file = call.finish()
    assert (operators_called(file, [x]) == ["convolution"]) == (width != 2)
    assert_near(execute(file, [x])[0], expected, 1e-5)


def run_in_turn(x, layers):
    """Each is (weight, stride, dilation, groups). Gives the operators that were called."""
    call, y, exact = Tracer([x], dynamic=False), x, x.double()
    for weight, stride, dilation, groups in layers:
        geometry = [stride], [weight.shape[-1] // 2 * dilation], [dilation], False, [0], groups
        y = call("convolution.out", y, weight, None, *geometry)
        exact = torch.convolution(exact, weight.double(), None, *geometry)
    file = call.finish()
    assert_near(execute(file, [x])[0], exact, 1e-5)
    assert_threads_change_no_bit(file, [x])
    return operators_called(file, [x])


@seeded(12)
def test_fused_layers_read_a_row_major_image_in_bands(pick):
    inputs, taps = pick((2, 3, 4)), pick((3, 5, 7))
    x = torch.randn(pick((1, 2)), inputs, pick((9, 90)), pick((12, 75)))
    layers = [
        (torch.randn(32, inputs, taps, taps), pick((1, 2)), 1, 1),
        (torch.randn(32, 1, 3, 3), pick((1, 2)), 1, 32),
    ]
    assert run_in_turn(x, layers) == ["separable_convolution"]


@pytest.mark.parametrize(("wide", "width", "calls"), [(32, 12, 1), (960, 60, 2)])
def test_rows_that_would_crowd_a_band_are_not_fused(wide, width, calls):
    layers = [(torch.randn(wide, 8, 1, 1), 1, 1, 1), (torch.randn(wide, 1, 5, 5), 1, 2, wide)]
    assert len(run_in_turn(torch.randn(1, 8, 14, width), layers)) == calls
