"""A file gives a static view no instruction, only its source's place, which it can get wrong."""

import pytest
import torch
from writer import Writer

import pterun

ADVICE = r"ExecutorchBackendConfig\(remove_view_copy=False\)"


def view_at(writer, source, like):
    """A tensor at the place of `source`, or with its bytes."""
    view = writer.tensor(like)
    for field in ("allocationInfo", "dataBufferIdx"):
        place = getattr(writer.plan.values[source].val, field)
        setattr(writer.plan.values[view].val, field, place)
    return view


def add(writer, a, b):
    total = writer.tensor(torch.empty(6))
    writer.call("aten::add.out", [a, b, writer.value(1, None), total, total])
    return total


def write_map(writer, rows, body):
    """As the exporter does, over two rows of 6. body(row) writes the calls and gives the result."""
    stack = writer.tensor(torch.empty(2, 6), dynamic=True)
    turn, zero, one, two, done = (writer.value(number, None) for number in (0, 0, 1, 2, False))
    head, row = len(writer.plan.chains[0].instructions), writer.tensor(torch.empty(6))
    writer.call("aten::select_copy.int_out", [rows, zero, turn, row, row])
    writer.call("executorch_prim::et_copy_index.tensor", [stack, body(row), turn])
    writer.call("executorch_prim::add.Scalar", [turn, one, turn])
    writer.call("executorch_prim::eq.Scalar", [turn, two, done])
    writer.instruction("JumpFalseCall", condValueIndex=done, destinationInstruction=head)
    return stack


def two_maps(view_in_second):
    """(rows, y) -> rows + rows + a view. It gets the writer, the row, and the first map's sum."""
    writer, sums = Writer(), []
    rows, y = writer.plan.inputs = [writer.tensor(torch.empty(2, size)) for size in (6, 3)]
    outer_view = view_at(writer, y, torch.empty(6))

    def double(row):
        sums.append(add(writer, row, row))
        return sums[0]

    def shift(row):
        return add(writer, row, view_in_second(writer, row, sums[0]) or outer_view)

    writer.plan.outputs = [write_map(writer, write_map(writer, rows, double), shift)]
    return pterun.load(writer.finish())


def test_a_lost_view_is_not_read_from_what_an_earlier_loop_left():
    program = two_maps(lambda writer, row, earlier: view_at(writer, earlier, torch.empty(6)))
    with pytest.raises(pterun.FormatError, match=ADVICE):
        program.load_method("forward")


def test_a_loop_reads_views_of_its_row_and_views_from_before_it():
    rows, y = torch.randn(2, 6), torch.randn(2, 3)
    of_row = two_maps(lambda writer, row, earlier: view_at(writer, row, torch.empty(6)))
    assert torch.equal(of_row(rows, y)[0], 4 * rows)
    assert torch.equal(two_maps(lambda *_: None)(rows, y)[0], 2 * rows + y.view(6))


def twin_constants(image, has_view):
    """A channels-last constant, and a row-major one with the same bytes. Then a view of either."""
    writer = Writer()
    first = writer.tensor(image, [0, 2, 3, 1], constant=True)
    second = view_at(writer, first, torch.empty(6))
    (x,) = writer.plan.inputs = [writer.tensor(torch.empty(6))]
    added = view_at(writer, first, torch.empty(6)) if has_view else second
    writer.plan.outputs = [add(writer, x, added)]
    return pterun.load(writer.finish())(torch.zeros(6))[0]


def test_a_constant_with_the_bytes_of_another_is_no_view_of_it():
    image = torch.randn(1, 2, 1, 3)
    assert torch.equal(twin_constants(image, has_view=False), image.permute(0, 2, 3, 1).flatten())


def test_a_view_of_either_is_refused_unless_they_are_equal():
    with pytest.raises(pterun.UnsupportedError, match=ADVICE):
        twin_constants(torch.randn(1, 2, 1, 3), has_view=True)
    assert torch.equal(twin_constants(torch.ones(1, 2, 1, 3), has_view=True), torch.ones(6))
