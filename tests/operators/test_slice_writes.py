"""Assignments to slices, which a pass makes one call of, and which may write in place."""

import pytest
import torch
from emulated import execute
from test_joining import as_channels
from torch.nn import functional as F
from tracer import Tracer, operators_called, seeded


def view(call, x, cut):
    return call("select_copy.int_out" if len(cut) == 2 else "slice_copy.Tensor_out", x, *cut)


def assign(call, whole, cuts, value):
    """As the exporter writes it. `value` gives what goes in place of the part."""
    if not cuts:
        return call("copy.out", whole, value(whole), False)
    part = assign(call, view(call, whole, cuts[0]), cuts[1:], value)
    return call(
        "select_scatter.out" if len(cuts[0]) == 2 else "slice_scatter.out", whole, part, *cuts[0]
    )


CUTS = [
    (0, 1, None, 1),
    (1, None, -1, 2),
    (-1, 1, 3, 1),
    (1, 0),
    (-1, -1),
    (0, 0, 2**63 - 1, 1),
    (1, 2, 2, 1),
]


def check(call, inputs, results):
    file = call.finish(results)
    for actual, expected in zip(execute(file, inputs), results, strict=True):
        assert torch.equal(actual, expected)
    return operators_called(file, inputs)


@pytest.mark.parametrize("dynamic", [False, True])
@seeded(30)
def test_nested_assignments_are_one_call(dynamic, pick):
    x = torch.randn(9, 8, 7, 6, 5)
    call = Tracer([x], dynamic)
    whole = first = call("add.out", x, x, 1)
    values = [
        lambda part: call("neg.out", part),
        lambda part: torch.tensor(7),
        lambda part: torch.randn(part.shape[-1], dtype=torch.float64),
    ]
    for _ in range(3):
        cuts = [pick(CUTS), pick(CUTS[:3]), pick(CUTS[:3] + CUTS[5:])][: pick((1, 2, 3))]
        whole = assign(call, whole, cuts, pick(values))
    results = [call("neg.out", whole), *[call("neg.out", first)] * pick((0, 1))]
    called = check(call, [x], results)
    assert called.count("overwrite") == 3
    assert not {"slice_scatter.out", "select_scatter.out", "copy.out"} & set(called)


@pytest.mark.parametrize("shift", [(0, 1), (1, 0)])
def test_a_part_may_take_its_neighbours_elements(shift):
    x = torch.randn(40, 300)
    call = Tracer([x], dynamic=False)
    whole = call("neg.out", x)
    to, source = ((1, start, start + 299, 1) for start in shift)
    whole = assign(call, whole, [to], lambda _: view(call, whole, source))
    check(call, [x], [call("neg.out", whole)])


@pytest.mark.parametrize("end", [0, 1])
def test_the_result_may_have_the_memory_of_the_source(end):
    x = torch.randn(1, 300)
    call = Tracer([x], dynamic=False)
    whole = assign(call, x, [(0, 0, end, 1)], lambda _: call("neg.out", x))
    check(call, [x], [call("neg.out", whole)])


def test_a_part_of_another_tensor_is_not_taken_for_its_own():
    x, y = torch.randn(2, 6, 6)
    call = Tracer([x, y], dynamic=False)
    results = []
    for other, cut in [(y, (0, 1, 4, 1)), (x, (0, 2, 5, 1))]:
        part = assign(call, view(call, other, cut), [(1, 2)], lambda _: torch.tensor(1.0))
        results.append(call("slice_scatter.out", x, part, 0, 1, 4, 1))
    assert check(call, [x, y], results).count("overwrite") == 4


def test_a_source_is_rounded_to_the_dtype_of_each_part_on_its_way():
    x, y = torch.zeros(4, 3), torch.randn(2, 3) * 9
    call = Tracer([x, y], dynamic=False)
    whole_numbers = call("copy.out", torch.zeros(2, 3, dtype=torch.int64), y, False)
    check(call, [x, y], [call("slice_scatter.out", x, whole_numbers, 0, 1, 3, 1)])


def pad_in_a_circle(call, x, amounts, flaw=None):
    """As the exporter writes it, for the last axes in their order."""
    axes = list(enumerate(amounts, x.dim() - len(amounts)))[::-1]
    sizes = [*x.shape]
    for axis, (before, after) in axes:
        sizes[axis] += before + after
    middle = [(axis, before, before + x.shape[axis], 1) for axis, (before, _) in axes]
    whole = assign(call, torch.full(sizes, 9, dtype=x.dtype), middle, lambda _: x)
    edges = []
    for axis, (before, after) in axes:
        size = x.shape[axis]
        edges += [(axis, 0, size, before)] * (before > 0)
        edges += [(axis, before + size, before + (flaw == "shifted"), after)] * (after > 0)
    for axis, to, start, count in edges[flaw == "missing" :]:
        source = view(call, whole, (axis, start, start + count, 1))
        whole = assign(call, whole, [(axis, to, to + count, 1)], lambda _, source=source: source)
    return whole


@pytest.mark.parametrize("flaw", [None, "shifted", "missing"])
@seeded(16)
def test_circular_padding_is_one_call(flaw, pick):
    sides = pick(((40,), (3, 11), (30, 700), (4, 3, 9)))
    x = torch.randint(-99, 99, (*pick(((5,), (2, 5))), *sides)).to(
        pick((torch.float32, torch.int8))
    )
    amounts = [*(pick(((0, 2), (1, 0), (3, 3))) for _ in sides[1:]), (pick((1, 3)), 2)]
    is_turned = pick((False, True))
    inputs = [x.movedim(1, -1).contiguous() if is_turned else x]
    call = Tracer(inputs, dynamic=False)
    images = as_channels(call, inputs[0]) if is_turned else x
    padded = pad_in_a_circle(call, images, amounts, flaw)
    called = [name for name in check(call, inputs, [padded]) if name != "permute_copy.out"]
    assert (called == ["wrap_edges"]) == (flaw is None)
    assert flaw or torch.equal(padded, F.pad(x, sum(amounts[::-1], ()), "circular"))
