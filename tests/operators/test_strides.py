"""as_strided addresses the memory under its input, as in eager, though a file has only copies."""

import pytest
import torch
from writer import Writer

import pterun

aten = torch.ops.aten
PERMUTE = "aten::permute_copy.out", aten.permute, [2, 0, 3, 1]
CLONE = "aten::clone.out", lambda x, layout: x.clone(memory_format=layout), torch.contiguous_format
FRONT = "aten::slice_copy.Tensor_out", aten.slice, 2, None, 2, 1
SECOND = "aten::select_copy.int_out", aten.select, 0, 1
STRIDED = "aten::as_strided_copy.out", aten.as_strided, [3, 2], [7, 2], 5


@pytest.mark.parametrize("offset", [None, 3])
@pytest.mark.parametrize(
    ("order", "views"),
    [
        *[([0, 1, 2, 3], views) for views in ([PERMUTE], [PERMUTE, CLONE], [SECOND], [STRIDED])],
        *[([0, 2, 3, 1], views) for views in ([], [CLONE], [FRONT, PERMUTE], [STRIDED])],
    ],
)
def test_as_strided_after_views(order, views, offset):
    given = torch.empty_permuted([2, 3, 4, 5], order).copy_(torch.randn(2, 3, 4, 5))
    writer, expected = Writer(), given
    value = writer.tensor(given, order)
    writer.plan.inputs = [value]
    for name, function, *arguments in [*views, (*STRIDED[:2], [4, 3], [9, 2], offset)]:
        expected = function(expected, *arguments)
        ids = [value, *(writer.value(argument, None) for argument in arguments)]
        value = writer.tensor(expected)
        writer.call(name, [*ids, value, value])
    writer.plan.outputs = [value]
    assert torch.equal(pterun.load(writer.finish())(given)[0], expected)
