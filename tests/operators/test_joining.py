"""Moving rows: concatenation, what the passes do around it, embeddings and scattering."""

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

NORM = "_native_batch_norm_legit_no_training.out"


def as_channels(call, x):
    """Of an input that has its channels last, so that they stay innermost in memory."""
    return call("permute_copy.out", x, [0, x.dim() - 1, *range(1, x.dim() - 1)])


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, torch.int64, torch.float16])
@seeded(16)
def test_parts_of_any_width_and_layout_keep_their_bits(dtype, pick):
    widths = pick(((1, 2, 3), (8, 8), (4, 0, 36, 12), (16, 100, 64), (4,) * 70, (5000, 4)))
    pixels = pick(((1,), (3, 5), (40, 31))) if sum(widths) < 200 else (2, 3)
    parts = [torch.randint(-99, 99, (2, *pixels, 2 * n)).to(dtype) for n in widths]
    start, turned = pick((0, 1)), pick((None, None, 1))

    def function(call, *parts):
        halves = []
        for index, (part, n) in enumerate(zip(parts, widths, strict=True)):
            half = call("slice_copy.Tensor_out", as_channels(call, part), 1, start, start + n, 1)
            halves.append(call("flip.out", half, [0]) if index == turned else half)
        return call("cat.out", halves, 1)

    file, expected = trace(function, *parts)
    assert torch.equal(execute(file, parts)[0], expected)


def test_a_signalling_nan_is_joined_as_it_is():
    parts = [torch.full((9, n), 0x7FA00001, dtype=torch.int32).view(torch.float32) for n in (3, 20)]
    file, expected = trace(lambda call, *parts: call("cat.out", list(parts), 1), *parts)
    assert torch.equal(execute(file, parts)[0].view(torch.int32), expected.view(torch.int32))


@pytest.mark.parametrize("obstacle", [None, "axis", "read again", "dtype", "many"])
def test_joins_inside_one_another_become_one(obstacle):
    parts = list(torch.randn(3, 2, 2))
    call = Tracer(parts)
    inner = call("cat.out", parts[:2] * (40 if obstacle == "many" else 1), 1)
    if obstacle == "axis":
        outer = call("cat.out", [inner, torch.randn(3, 4)], 0)
    else:
        last = torch.randn(2, 3, dtype=torch.float64 if obstacle == "dtype" else None)
        outer = call("cat.out", [parts[2], inner, last], 1)
    results = [outer, *[inner] * (obstacle == "read again")]
    file = call.finish(results)
    torch.testing.assert_close(list(execute(file, parts)), results, rtol=0, atol=0)
    assert operators_called(file, parts) == ["cat.out"] * (2 if obstacle else 1)


def statistics(channels, mean=0):
    return (
        *torch.randn(2, channels),
        mean + torch.randn(channels),
        torch.rand(channels) + 0.1,
    )


@seeded(40)
def test_a_batch_norm_takes_in_the_join_before_it_and_the_clamp_after_it(pick):
    widths = pick(((5,), (64,), (1, 1), (32, 7, 90), (16,) * 70))
    pixels, are_last, mean = pick(((), (7,), (13, 9))), pick((True, False)), pick((0, 1e4))
    shapes = [(2, *pixels, n) if are_last else (2, n, *pixels) for n in widths]
    parts = [mean + torch.randn(shape) for shape in shapes]
    parts[0].view(-1)[0] = pick((mean, math.nan))
    parameters, ending = statistics(sum(widths), mean), pick(("relu.out", "hardtanh.out", None))

    def function(call, *parts):
        parts = [as_channels(call, part) if are_last else part for part in parts]
        x = call("cat.out", parts, 1) if parts[1:] else parts[0]
        y = call(NORM, x, *(each.to(x.dtype) for each in parameters), 0.1, 1e-5)[0]
        return call(ending, y, *[-1, 2] * (ending != "relu.out")) if ending else y

    call = Tracer(parts)
    file = call.finish([function(call, *parts)])
    assert set(operators_called(file, parts)) - {"permute_copy.out"} == {"scale_channels"}
    actual, exact = execute(file, parts)[0], trace(function, *(x.double() for x in parts))[1]
    assert torch.equal(actual.isnan(), exact.isnan())
    assert_near(actual.nan_to_num(), exact.nan_to_num(), 1e-5)
    assert_threads_change_no_bit(file, [x.nan_to_num() for x in parts])


@seeded(16)
def test_a_batch_norm_beside_arithmetic_is_part_of_its_chain(pick):
    mean, is_first = pick((0, 1e4)), pick((False, True))
    x = mean + torch.randn(2, *pick(((), (7,), (40, 31))), 21)
    parameters = statistics(21, mean)

    def function(call, x):
        x = as_channels(call, x)
        x = x if is_first else call("abs.out", x)
        y = call(NORM, x, *(each.to(x.dtype) for each in parameters), 0.1, 1e-5)[0]
        return call("tanh.out", y) if is_first else y

    call = Tracer([x], dynamic=False)
    file = call.finish([function(call, x)])
    assert set(operators_called(file, [x])) - {"permute_copy.out"} == {"elementwise"}
    assert_near(execute(file, [x])[0], trace(function, x.double())[1], 1e-5)


@pytest.mark.parametrize("shared", ["joined", "normalized", "axis"])
def test_what_a_batch_norm_does_not_have_to_itself_stays_a_call(shared):
    torch.manual_seed(0)
    parts, axis = list(torch.randn(2, 3, 4, 5)), 2 if shared == "axis" else 1
    call = Tracer(parts)
    joined = call("cat.out", parts, axis)
    normalized = call(NORM, joined, *statistics(joined.shape[1]), 0.1, 1e-5)[0]
    results = [call("relu.out", normalized)]
    results += {"joined": [joined], "normalized": [normalized]}.get(shared, [])
    file = call.finish(results)
    assert ("relu.out" if shared == "normalized" else "cat.out") in operators_called(file, parts)
    torch.testing.assert_close(list(execute(file, parts)), results)


@seeded(12)
def test_rows_of_any_width_are_picked_whole(pick):
    table = torch.randn(50, pick((3, 9, 16, 21, 64, 300))).to(pick((torch.float32, torch.int32)))
    index = torch.randint(50, pick(((0,), (1,), (7, 1), (30, 40))))

    def function(call, table, index):
        part = call("slice_copy.Tensor_out", table, 1, 1, 999, 1)
        return call("embedding.out", part, index, -1, False, False)

    file, expected = trace(function, table, index)
    assert torch.equal(execute(file, [table, index])[0], expected)


@seeded(24)
def test_rows_are_added_at_their_indices_in_order(pick):
    row, count = pick(((2,), (8,), (3, 7), (8, 16), (70,))), pick((1, 300, 1100))
    x, values, index = torch.randn(40, *row), torch.randn(count, *row), torch.randint(40, (count,))
    is_scatter = pick((False, True))

    def function(call, x, values, index):
        if not is_scatter:
            return call("index_put.out", x, [index], values, True)
        index = call("view_copy.out", index, [count, *[1] * len(row)])
        index = call("expand_copy.out", index, list(values.shape), False)
        return call("scatter_add.out", x, 0, index, values)

    expected = x.clone()
    for position, value in zip(index, values, strict=True):
        expected[position] += value
    file, _ = trace(function, x, values, index)
    assert torch.equal(execute(file, [x, values, index])[0], expected)
    assert_threads_change_no_bit(file, [x, values, index])
