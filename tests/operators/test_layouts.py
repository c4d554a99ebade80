"""Reductions, element-wise calls and copies on turned and sliced tensors, and reuse of memory."""

import math

import pytest
import torch
from emulated import execute
from tracer import (
    Tracer,
    assert_near,
    assert_threads_change_no_bit,
    operators_called,
    seeded,
    trace,
)

LAYER_NORM = "native_layer_norm.out"


def scrambled(pick, sizes, dtype=torch.float32):
    """An input, and a function that gives a view of it with these sizes in some other layout."""
    order = torch.randperm(len(sizes)).tolist()
    margin, axis = pick((0, 0, 3)), pick(range(len(sizes)))
    stored = [sizes[i] + margin * (i == axis) for i in order]

    def view(call, x):
        x = call("permute_copy.out", x, [order.index(i) for i in range(len(sizes))])
        return call("slice_copy.Tensor_out", x, axis, margin, 9999, 1)

    return (torch.randn(stored) * 9).to(dtype), view


SHAPES = (2, 40, 9, 7), (3, 1, 10, 150), (300, 2, 5, 3), (1, 70, 1, 131)


@seeded(60)
def test_a_reduction_of_any_layout(pick):
    x, view = scrambled(pick, pick(SHAPES), pick((torch.float32, torch.float32, torch.float64)))
    axes, keep = pick(([0], [1], [3], [0, 2], [1, 3], [2, 3], [0, 1, 3])), pick((False, True))

    def function(call, x):
        x = view(call, x)
        return [
            call("sum.IntList_out", x, axes, keep, None),
            call("amax.out", x, axes, keep),
            *call("var_mean.correction_out", x, axes, 0, keep),
            *call("min.dim_min", x, axes[0], keep),
            call("argmax.out", x, None, keep),
        ]

    call = Tracer([x])
    file = call.finish(expected := function(call, x))
    for actual, each in zip(execute(file, [x]), expected, strict=True):
        assert_near(actual, each, 2e-6 * each.is_floating_point())
    assert_threads_change_no_bit(call.finish(expected[2:3]), [x])


@seeded(60)
def test_operands_of_any_layout_broadcast(pick):
    sizes = pick(SHAPES)
    dtypes = (
        pick((torch.float32,) * 3 + (torch.int8, torch.float16)),
        pick((torch.float32, torch.int64)),
    )
    x, view = scrambled(pick, sizes, dtypes[0])
    y, other_view = scrambled(pick, [pick((1, 1, n)) for n in sizes], dtypes[1])
    is_chain = pick((False, True))

    def function(call, x, y):
        product = call("mul.out", view(call, x), other_view(call, y))
        return call("abs.out", product) if is_chain else product

    file, expected = trace(function, x, y)
    assert torch.equal(execute(file, [x, y])[0], expected)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.float32, torch.complex128])
@pytest.mark.parametrize("length", [2, 3, 7, 8, 15, 33, 64, 255])
@pytest.mark.parametrize("repeats", [False, True])
def test_short_rows_are_copied_whole(dtype, length, repeats):
    x = torch.randint(-99, 99, (3, 211, length + 1)).to(dtype)

    def function(call, x):
        x = call("slice_copy.Tensor_out", x, 2, 1, 2 if repeats else 999, 1)
        x = call("expand_copy.out", x, [3, 211, length], False)
        return call("permute_copy.out", x, [1, 0, 2])

    file, expected = trace(function, x)
    assert torch.equal(execute(file, [x])[0], expected)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float32, torch.int64])
@pytest.mark.parametrize("channels", [16, 70, 144])
@pytest.mark.parametrize("order", [(0, 5, 1, 3, 2, 4), (0, 2, 5, 4, 3, 1), (5, 0, 4, 1, 3, 2)])
def test_an_image_is_cut_into_small_patches(dtype, channels, order):
    x = torch.randint(-99, 99, (2, 7, 2, 9, 3, channels)).to(dtype)
    file, expected = trace(lambda call, x: call("permute_copy.out", x, list(order)), x)
    assert torch.equal(execute(file, [x])[0], expected)


@pytest.mark.parametrize("shape", [(0, 4, 4, 32), (4, 0, 4, 32), (0, 999, 9, 9999)])
def test_an_empty_tensor_is_turned_without_a_read(shape):
    x = torch.zeros(shape)
    file, expected = trace(lambda call, x: call("permute_copy.out", x, [3, 0, 1, 2]), x)
    assert torch.equal(execute(file, [x])[0], expected)


@pytest.mark.parametrize("length", [13, 16, 24, 49, 256, 257])
def test_a_short_row_is_normalized_by_itself(length):
    torch.manual_seed(0)
    x, scale, shift = torch.randn(37, length) * 5, *torch.randn(2, length)
    x[3, -1], x[4, 0], x[20, 1:], x[21] = math.nan, math.inf, -math.inf, 1e4 + x[21]
    call = Tracer([x])
    results = call("_softmax.out", x, 1, False), call(LAYER_NORM, x, [length], scale, shift, 0.1)[0]
    file, wide = call.finish(results), x.double()
    exact = wide.softmax(1), torch.layer_norm(wide, [length], scale.double(), shift.double(), 0.1)
    for index, actual in enumerate(execute(file, [x])):
        torch.testing.assert_close(actual, exact[index].float(), equal_nan=True)
        assert torch.equal(execute(file, [x[22:]])[index], actual[22:])


@seeded(16)
def test_matrices_times_their_own_vectors(pick):
    batches, rows, depth = pick((1, 5, 300)), pick((1, 7, 64)), pick((5, 9, 16, 100))
    a, view = scrambled(pick, (batches, rows, depth))
    b, other_view = scrambled(pick, (batches, depth, 1))
    file, expected = trace(
        lambda call, a, b: call("bmm.out", view(call, a), other_view(call, b)), a, b
    )
    assert_near(execute(file, [a, b])[0], expected, 2e-6)
    assert_threads_change_no_bit(file, [a, b])


@seeded(24)
def test_many_points_are_sampled_bilinearly(pick):
    x = torch.randn(2, pick((1, 1, 3, 37)), pick((1, 9)), 13)
    x[0, 0, 0, 0] = pick((1, math.nan))
    points, modes = torch.randn(2, 5, pick((1, 8, 19)), 2), (0, pick((0, 1)), pick((False, True)))
    file, expected = trace(
        lambda call, *both: call("grid_sampler_2d.out", *both, *modes), x, points
    )
    torch.testing.assert_close(execute(file, [x, points])[0], expected, equal_nan=True)


@seeded(40)
def test_many_points_are_sampled_bicubically(pick):
    x = torch.randn(2, pick((1, 3, 37)), pick((1, 9)), 13)
    x[0, 0, 0, 0] = pick((1, math.nan))
    points = torch.randn(2, 5, pick((1, 8, 19)), 2) * pick((1, 5))
    modes = 2, pick((0, 1, 2)), pick((False, True))
    file, _ = trace(lambda call, *both: call("grid_sampler_2d.out", *both, *modes), x, points)
    expected = torch.grid_sampler_2d(x.double(), points.double(), *modes).float()
    actual = execute(file, [x, points])[0]
    torch.testing.assert_close(actual, expected, rtol=2e-7, atol=1e-12, equal_nan=True)


@seeded(30)
def test_an_outer_product_is_turned_afterwards(pick):
    sizes = [pick((3, 8)), pick((16, 48)), pick((4, 24)), pick((16, 32, 33))]
    lacking = pick(((1, 2), (3, 1), (2, 3)))
    (x, view), (y, other_view) = (
        scrambled(pick, [1 if i == axis else n for i, n in enumerate(sizes)]) for axis in lacking
    )
    order = pick(([0, 2, 1, 3], [0, 3, 2, 1], [-1, 0, 1, 2]))

    def function(call, x, y):
        product = call("mul.out", view(call, x), other_view(call, y))
        return call("permute_copy.out", product, order)

    file, expected = trace(function, x, y)
    assert torch.equal(execute(file, [x, y])[0], expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(2, 5, 40, 1), (1, 7, 33, 21), (2, 2, 3, 2100), (1, 1, 900, 3)])
@pytest.mark.parametrize("is_returned", [False, True])
def test_an_image_is_enlarged_in_the_layout_that_is_wanted(shape, dtype, is_returned):
    torch.manual_seed(0)
    x = torch.randn(shape, dtype=dtype)
    call = Tracer([x], dynamic=False)
    images = call("permute_copy.out", x, [0, 3, 1, 2])
    y = call("relu.out", call("upsample_bilinear2d.vec_out", images, None, False, [2.0, 4.0]))
    expected = y if is_returned else call("permute_copy.out", y, [0, 2, 3, 1])
    file = call.finish()
    assert_near(execute(file, [x])[0], expected, 1e-6)
    assert ("view_copy.out" in operators_called(file, [x])) == (is_returned and shape[2] >= 16)


SIDE = 48
STEPS = (
    lambda call, x, y: call("add.out", x, y, 1),
    lambda call, x, y: call("sub.out", x, y, 2),
    lambda call, x, y: call("tanh.out", call("mul.out", x, y)),
    lambda call, x, y: call("gelu.out", x, "none"),
    lambda call, x, y: call("_softmax.out", x, 0, False),
    lambda call, x, y: call("_softmax.out", x, 1, False),
    lambda call, x, y: call(LAYER_NORM, x, [SIDE], None, None, 1.0)[0],
    lambda call, x, y: call("native_group_norm.out", x, None, None, SIDE, SIDE, 1, 4, 1.0)[0],
    lambda call, x, y: call("permute_copy.out", x, [1, 0]),
    lambda call, x, y: call("add.out", x, call("permute_copy.out", x, [1, 0]), 1),
    lambda call, x, y: call("sub.out", x, call("select_copy.int_out", x, 0, 0), 1),
    lambda call, x, y: call("alias_copy.out", x),
)


@seeded(80)
def test_a_result_takes_over_only_memory_that_nothing_reads_any_more(pick):
    """With dynamic shapes, every result has memory of its own."""
    x, results = torch.randn(SIDE, SIDE), []
    choices = [(pick(STEPS), pick((0, 1)), pick(range(12))) for _ in range(12)]
    also_returned = pick(range(1, 13))
    for dynamic in (True, False):
        call, values, given = Tracer([x], dynamic), [x], x.clone()
        for step, recent, other in choices:
            values.append(step(call, values[-1 - recent :][0], values[other % len(values)]))
        file = call.finish([call("neg.out", values[-1]), values[also_returned]])
        results.append(list(execute(file, [given])))
        assert torch.equal(given, x)
    torch.testing.assert_close(*results, rtol=0, atol=0)
