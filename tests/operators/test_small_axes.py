"""Shapes with axes too short to fill a vector, which have loops of their own."""

import math

import pytest
import torch
from emulated import execute
from test_joining import as_channels
from torch.nn import functional as F
from tracer import Tracer, assert_near, assert_threads_change_no_bit, operators_called, seeded

import pterun


def run(function, *inputs):
    """Under static shapes. Gives the file, its result and eager's."""
    call = Tracer(inputs, dynamic=False)
    expected = function(call, *inputs)
    file = call.finish()
    return file, execute(file, inputs)[0], expected


def assert_same(function, *inputs):
    _, actual, expected = run(function, *inputs)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.float32, torch.int64])
@pytest.mark.parametrize("shape", [(300, 3, 3), (70, 2, 5, 3), (2, 40, 14, 14), (3, 33, 1, 50, 2)])
@seeded(3)
def test_permutations_and_flips(dtype, shape, pick):
    x = torch.randint(-99, 99, shape).to(dtype)
    for order in ([0, *range(2, x.dim()), 1], [0, *range(x.dim() - 1, 0, -1)]):
        assert_same(lambda call, x: call("permute_copy.out", x, order), x)  # noqa: B023
    assert_same(
        lambda call, x: call("flip.out", x, pick(([-1], [1, -1], list(range(1, x.dim()))))), x
    )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float64])
def test_gathers_of_short_lines(dtype):
    x = torch.randint(99, (3, 700, 5, 4)).to(dtype)
    rows, columns = torch.tensor([[1], [0], [-1], [2]]), torch.tensor([3, -4, 1])
    assert_same(lambda call, x: call("index_select.out", x, 3, torch.tensor([2, 0, 1])), x)
    assert_same(lambda call, x: call("index.Tensor_out", x, [None, None, rows, columns]), x)
    values = torch.randint(99, (3, 700, 4, 3)).to(dtype)
    assert_same(
        lambda call, x: call("index_put.out", x, [None, None, rows, columns], values, False), x
    )


@seeded(24)
def test_rows_that_share_their_positions(pick):
    length, count, spread = pick((3, 13, 33, 100)), pick((1, 5, 16, 37, 300)), pick((1, 2, 41))
    x = torch.randint(-(2**31), 2**31, (3, pick((9, 300)), length), dtype=torch.int32)
    for axis in (1, 2):
        positions = torch.arange(count) * spread % x.shape[axis]
        assert_same(lambda call, x, a=axis, p=positions: call("index_select.out", x, a, p), x)


@pytest.mark.parametrize("is_turned", [False, True])
@seeded(12)
def test_a_few_rows_by_a_matrix_where_it_lies(is_turned, pick):
    batch, rows = pick((1, 3)), pick((1, 3, 4, 8, 17))
    depth, columns = pick(((9, 7), (17, 20), (70, 300), (333, 65)))
    a = torch.randn(batch, rows, depth)
    b = torch.randn((batch, columns, depth) if is_turned else (batch, depth, columns))

    def product(call, a, b):
        return call("bmm.out", a, call("permute_copy.out", b, [0, 2, 1]) if is_turned else b)

    file, actual, expected = run(product, a, b)
    assert_near(actual, expected, 1e-5)
    assert_threads_change_no_bit(file, [a, b])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@seeded(40)
def test_narrow_images_with_few_channels(dtype, pick):
    groups, inputs, outputs = pick(
        ((1, 1, 1), (1, 3, 2), (1, 3, 20), (3, 1, 1), (2, 5, 3), (4, 2, 18))
    )
    sizes = pick(((700,), (90, 2), (11, 9), (9, 70), (5, 9, 4)))
    stride, dilation = pick(((1, 1), (1, 1), (1, 2), (2, 1), (4, 1)))
    taps = [pick((1, 2, 3, 9)) for _ in sizes]
    padding = [dilation * (n // 2) for n in taps]
    x = torch.randn(2, groups * inputs, *sizes, dtype=dtype)
    weight = torch.randn(groups * outputs, inputs, *taps, dtype=dtype)
    bias = torch.randn(groups * outputs, dtype=dtype)
    x[1, 0].view(-1)[7] = math.nan

    def layer(call, x):
        geometry = [stride], padding, [dilation], False, [0], groups
        return call(
            "tanh.out",
            call("mul.Scalar_out", call("convolution.out", x, weight, bias, *geometry), 0.1),
        )

    file, actual, expected = run(layer, x)
    torch.testing.assert_close(actual, expected, equal_nan=True)
    assert_threads_change_no_bit(file, [x.nan_to_num()])


@seeded(16)
def test_a_transposed_convolution_of_stride_1_is_a_plain_one(pick):
    groups, inputs, outputs = pick(((1, 12, 5), (2, 3, 4), (6, 1, 1)))
    sizes, dilation = pick(((50,), (21, 26), (9, 12, 11))), pick((1, 2))
    taps = [pick((1, 2, 3, 5)) for _ in sizes]
    padding = [dilation * (n // 2) for n in taps]
    x, weight = (
        torch.randn(2, groups * inputs, *sizes),
        torch.randn(groups * inputs, outputs, *taps),
    )
    geometry = [1], padding, [dilation], True, [0], groups
    bias = torch.randn(groups * outputs)
    norm = *(torch.rand(4, groups * outputs) + 0.5), 0.1, 1e-5

    def layer(call, x):
        y = call("convolution.out", x, weight, bias, *geometry)
        return call("relu.out", call("_native_batch_norm_legit_no_training.out", y, *norm)[0])

    file, actual, expected = run(layer, x)
    assert_near(actual, expected, 1e-5)
    # A transposed one could not have taken in the norm.
    assert operators_called(file, [x]) == ["convolution"]


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((50, 130), [1]),
        ((40, 70, 9), [1]),
        ((900, 3), [-1]),
        ((2, 70000), []),
        ((5, 6, 200), [0, 2]),
        ((0, 3), [0]),
    ],
)
def test_a_sum_takes_in_its_squares(shape, axes):
    x = torch.randn(shape)
    x.view(-1)[:1] = 1e30

    def norm(call, x):
        return call("sum.IntList_out", call("pow.Tensor_Scalar_out", x, 2), axes, True, None)

    file, actual, expected = run(norm, x)
    torch.testing.assert_close(actual, expected)
    assert operators_called(file, [x]) == ["sum_of_squares"]


@pytest.mark.parametrize("axis", [-2, 1])
def test_the_exporters_affine_grid_is_a_product(axis):
    theta, points = torch.randn(2, 1, 3, 2), torch.randn(50, 3, 1)

    def grid(call, theta):
        return call("sum.IntList_out", call("mul.out", points, theta), [axis], False, None)

    file, actual, expected = run(grid, theta)
    assert_near(actual, expected, 1e-6)
    assert ("bmm.out" in operators_called(file, [theta])) == (axis == -2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.int32, torch.int64, torch.float64])
@pytest.mark.parametrize(("shape", "axis"), [((700, 9), 0), ((9, 700), 1), ((5, 40, 3), 1)])
def test_reductions_in_other_dtypes(dtype, shape, axis):
    x = torch.randint(-3, 4, shape).to(dtype)
    assert_same(lambda call, x: call("sum.IntList_out", x, [axis], False, None), x)
    assert_same(lambda call, x: call("amin.out", x, [axis], False), x)
    assert_same(lambda call, x: call("argmax.out", x, axis, False), x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
@pytest.mark.parametrize("is_largest", [False, True])
@pytest.mark.parametrize("k", [1, 2, 6, 15])
def test_the_top_few_have_eagers_order_of_ties(dtype, is_largest, k):
    torch.manual_seed(k)
    x = torch.randint(-200, 200, (8, 1000)).to(dtype)
    if dtype.is_floating_point:
        x[0, 3], x[1, ::400], x[2], x[3, 900] = math.nan, math.nan, math.nan, -math.inf
    call = Tracer([x])
    expected = call("topk.values", x, k, 1, is_largest, True)
    for ours, eagers in zip(execute(call.finish(), [x]), expected, strict=True):
        torch.testing.assert_close(ours, eagers, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("p", [0.0, 1.0, 2.0, 3.0, math.inf])
def test_distances_to_many_points(p):
    a, b = torch.randn(2, 1, 5, 3), torch.randn(3, 555, 3)
    assert_near(*run(lambda call, a, b: call("_cdist_forward.out", a, b, p, 2), a, b)[1:], 1e-6)
    assert_near(
        run(lambda call, x: call("_pdist_forward.out", x, p), b[0])[1], F.pdist(b[0], p), 1e-6
    )


@pytest.mark.parametrize("mask_shape", [(6, 1), (6, 1200), (1200,)])
def test_masks_with_long_runs(mask_shape):
    x, source = torch.randn(2, 6, 1200)
    mask = torch.rand(mask_shape) < 0.6
    mask[..., :600] = mask[..., :1].clone()
    assert_same(lambda call, x, mask: call("masked_scatter.out", x, mask, source), x, mask)


@pytest.mark.parametrize("flaw", [0, 1])
def test_frames_overlap_and_add(flaw):
    x, frames = torch.randn(2, 3, 300), torch.randn(2, 3, 40, 17)
    positions = torch.arange(40)[:, None] + 16 * torch.arange(17)
    positions[39, 16] += flaw
    assert_same(lambda call, x: call("index_put.out", x, [None, None, positions], frames, True), x)


@pytest.mark.parametrize(("inputs", "taps"), [(1, [251]), (2, [128]), (3, [2, 70])])
def test_a_bank_of_long_filters(inputs, taps):
    x, weight = torch.randn(2, inputs, *[3, 1500][-len(taps) :]), torch.randn(40, inputs, *taps)
    geometry = [7], [30], [1], False, [0], 1
    assert_near(
        *run(lambda call, x: call("convolution.out", x, weight, None, *geometry), x)[1:], 1e-5
    )


@pytest.mark.parametrize("channels", [3, 13, 90])
def test_the_positions_of_maxima(channels):
    x = torch.randint(3, (2, channels, 9, 10)).float()
    x[0, :, 2, 2:4], x[1, :, 4:] = math.nan, -math.inf
    call = Tracer([x])
    expected = call("max_pool2d_with_indices.out", x, [3, 2], [2, 1], [1, 0], [1, 2], True)
    for ours, eagers in zip(execute(call.finish(), [x]), expected, strict=True):
        torch.testing.assert_close(ours, eagers, rtol=0, atol=0, equal_nan=True)


def test_padding_that_a_stride_steps_over_is_not_written_out():
    x, weight = torch.randn(1, 3, 64, 4), torch.randn(20, 3, 1, 4)
    geometry = [1, 2**31 - 1], [0, 2**29], [1], False, [0], 1
    call = Tracer([x], dynamic=False)
    zeros = call.write(
        "aten::convolution.out", (x, weight, None, *geometry), torch.zeros(1, 20, 64, 1)
    )
    assert torch.equal(execute(call.finish(), [x])[0], zeros)


@pytest.mark.parametrize("columns", [2, 3, 4, 5, 7, 32])
@pytest.mark.parametrize(
    ("planes", "length"), [(700, 2), (700, 20), (700, 21), (2, 5), (2, 131), (2, 40001)]
)
def test_the_mean_of_a_few_columns(planes, length, columns):
    x = torch.randn(planes, length, columns) + 1
    _, actual, _ = run(lambda call, x: call("mean.out", x, [1], False, None), x)
    assert_near(actual, x.double().mean(1), 1e-7)


@pytest.mark.parametrize("length", [3, 16, 17])
@pytest.mark.parametrize("values", [4, 10_000])
def test_the_top_of_short_rows(length, values):
    x = torch.randint(values, (200, length)).float()
    x[0, 1], x[1, :2] = math.nan, math.nan
    call = Tracer([x])
    expected = call("topk.values", x, 2, 1, True, True)
    for ours, eagers in zip(execute(call.finish(), [x]), expected, strict=True):
        torch.testing.assert_close(ours, eagers, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("step", [2, 3, 4])
@pytest.mark.parametrize("length", [30, 101])
def test_every_few_elements(step, length):
    x = torch.randn(5, length)
    assert_same(lambda call, x: call("slice_copy.Tensor_out", x, 1, 1, None, step), x)


@seeded(60)
def test_short_rows_are_picked_in_runs(pick):
    x = torch.randint(99, (pick((1, 5)), 30, pick((1, 2)), pick((2, 3, 4))))
    x, order = x.to(pick((torch.float32, torch.int8))), pick(([0, 1, 2, 3], [0, 1, 3, 2]))
    runs = [torch.arange(pick((1, 8, 11))) + pick((0, 7, 19)) for _ in range(pick((1, 2, 3, 4)))]

    def select(call, x):
        return call("index_select.out", call("permute_copy.out", x, order), 1, torch.cat(runs))

    assert_same(select, x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@seeded(20)
def test_narrow_planes_are_resized(dtype, pick):
    x = torch.randn(3, 50, pick((1, 9, 33)), pick((2, 5, 41, 130)), dtype=dtype)
    sizes, aligns = [pick((1, 4, 16, 50)), pick((1, 2, 3, 4, 7, 20))], pick((False, True))
    file, actual, expected = run(
        lambda call, x: call("upsample_bilinear2d.vec_out", x, sizes, aligns, None), x
    )
    assert_near(actual, expected, 1e-6 if dtype == torch.float32 else 1e-14)
    assert_threads_change_no_bit(file, [x])


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
@pytest.mark.parametrize(("batch", "rows"), [(1, 40_001), (700, 5), (300, 100)])
@pytest.mark.parametrize("is_turned", [False, True])
def test_matrices_by_short_vectors(depth, batch, rows, is_turned):
    a, b = torch.randn(batch, rows, depth), torch.randn(batch, depth, 1)

    def product(call, a, b):
        if is_turned:
            b, a = (call("permute_copy.out", x, [0, 2, 1]) for x in (a, b))
        return call("bmm.out", a, b)

    file, actual, expected = run(product, a, b)
    assert_near(actual, expected, 1e-6)
    assert_threads_change_no_bit(file, [a, b])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64])
@seeded(12)
def test_short_lines_are_sorted_stably(dtype, pick):
    x = torch.randint(-pick((2, 999)), 2, (20, pick((1, 2, 7, 16)), 30)).to(dtype)
    if dtype.is_floating_point:
        x[0, -1], x[1, 0], x[2, 0] = math.nan, -0.0, -math.inf
    call = Tracer([x])
    expected = call("sort.values_stable", x, True, 1, pick((False, True)))
    for ours, eagers in zip(execute(call.finish(), [x]), expected, strict=True):
        torch.testing.assert_close(ours, eagers, rtol=0, atol=0, equal_nan=True)


@seeded(48)
def test_neighbouring_pixels_are_pooled_together(pick):
    x = torch.randn(2, pick((1, 6)), pick((5, 8, 23)), pick((5, 16, 48, 70, 300))) * 40
    x.view(-1)[pick(range(x.numel()))] = pick((0, math.nan))
    taps = pick((2, 3, 5))
    window = [1, taps], [1, pick((1, 1, 2, 3))], [0, pick((0, taps // 2))]
    ceil_mode, counts_padding, width = pick((False, True)), pick((False, True)), pick((4, 7, 30))

    def pooled(name, *arguments):
        return lambda call, x: call(name, as_channels(call, x), *arguments)

    for average in (
        pooled("avg_pool2d.out", *window, ceil_mode, counts_padding, None),
        pooled("_adaptive_avg_pool2d.out", [2, width]),
    ):
        torch.testing.assert_close(*run(average, x)[1:], equal_nan=True)
    for images in (x, x.nan_to_num().clamp(-128, 127).to(torch.int8)):
        call = Tracer([images])
        maxima, _ = pooled("max_pool2d_with_indices.out", *window, [1], ceil_mode)(call, images)
        actual = execute(call.finish([maxima]), [images])[0]
        torch.testing.assert_close(actual, maxima, rtol=0, atol=0, equal_nan=True)


@seeded(40)
def test_a_weight_of_few_columns(pick):
    rows, columns = pick((1, 5, 70, 2100)), pick((1, 1, 2, 4))
    depth = pick((1, 2, 4, 5, 64, 131, *(4096, 9001) * (rows < 100)))
    x, weight = torch.randn(rows, depth + pick((0, 3))), torch.randn(columns, depth)
    bias, factors = torch.randn(2, columns)

    def layer(call, x):
        sums = call("linear.out", call("slice_copy.Tensor_out", x, 1, 0, depth, 1), weight, bias)
        return call("sigmoid.out", call("mul.out", sums, factors / depth**0.5))

    file, actual, expected = run(layer, x)
    assert_near(actual, expected, 3e-6)
    assert_threads_change_no_bit(file, [x])


def test_a_long_column_is_held_once_and_summed_in_parts():
    x, weight = torch.rand(1, 1 << 20), torch.rand(1, 1 << 20)
    file, actual, _ = run(lambda call, x: call("linear.out", x, weight, None), x)
    assert_near(actual, x.double() @ weight.double().T, 1e-6)
    assert_near(*pterun.load(file, limits={"memory": 3 * weight.nbytes})(x), actual, 1e-6)


@pytest.mark.parametrize("depth", range(1, 5))
@pytest.mark.parametrize("columns", range(1, 5))
@seeded(2)
def test_batches_of_tiny_matrices(depth, columns, pick):
    a, b = torch.randn(50, pick((1, 3, 4)), depth), torch.randn(50, columns, depth)

    def product(call, a, b):
        return call("bmm.out", a, call("permute_copy.out", b, [0, 2, 1]))

    assert_near(*run(product, a, b)[1:], 1e-6)


@seeded(30)
def test_columns_of_tiny_rows_are_picked(pick):
    width = pick((2, 3, 4, 7, 17, 33))
    x, columns = torch.randn(pick((32, 1001)), width), torch.randint(width, (pick((2, 3, 4, 8)),))
    assert_same(lambda call, x: call("index_select.out", x, 1, columns), x)


@pytest.mark.parametrize("step", [2, 3, 4, 5])
@pytest.mark.parametrize("length", [17, 64, 3000])
def test_arithmetic_on_every_few_elements(step, length):
    def difference(call, x):
        first, last = (call("select_copy.int_out", x, 1, column) for column in (0, -1))
        return call("abs.out", call("sub.out", first, last, 1))

    assert_same(difference, torch.randn(length, step))


@pytest.mark.parametrize("name", ["reflection_pad", "replication_pad"])
@pytest.mark.parametrize("sides", [(9,), (5, 4), (150, 30), (4, 5, 55)])
def test_short_lines_are_padded(name, sides):
    amounts = [3, 1, -1, 2, 1, 1][: 2 * len(sides)]
    x = torch.randn(3, 50, *sides)
    assert_same(lambda call, x: call(f"{name}{len(sides)}d.out", x, amounts), x)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32])
def test_narrow_integers_wrap_as_in_eager(dtype):
    limits = torch.iinfo(dtype)
    a, b = torch.randint(limits.min, limits.max + 1, (2, 3, 700)).to(dtype)
    calls = [
        *(("add.out", b, 3), ("sub.out", b[0], 1), ("mul.out", torch.tensor(259))),
        *(("add.Scalar_out", 100, 2), ("bitwise_xor.Tensor_out", b), ("relu.out",)),
        *(("maximum.out", b), ("minimum.out", b), ("clamp.out", 5, None), ("clamp.out", None, 9)),
    ]
    for name, *others in calls:
        assert_same(lambda call, x: call(name, x, *others), a)  # noqa: B023


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_planes_in_half_precision_are_pooled(dtype):
    window = [3, 3], [2, 2], [1, 1], [1, 1], False

    def pool(call, x):
        return call("neg.out", call("max_pool2d_with_indices.out", x, *window)[0])

    assert_same(pool, torch.randn(2, 3, 9, 70).to(dtype))


@pytest.mark.parametrize("depth", [33, 64])
def test_a_batch_of_products_in_bfloat16(depth):
    a, b = (torch.randint(-4, 5, sizes).bfloat16() for sizes in ((3, 40, depth), (3, depth, 50)))
    assert_same(lambda call, a, b: call("bmm.out", a, b), a, b)


def test_a_bilinear_layer_sums_in_eagers_order():
    left, weight, right = torch.tensor([[math.inf]]), torch.tensor([[[2.0, -1]]]), torch.ones(1, 2)
    axes = [1, 3], [0], [1, 2], [2, 3], 1
    assert_same(
        lambda call, *both: call("_trilinear.out", both[0], weight, both[1], *axes), left, right
    )
