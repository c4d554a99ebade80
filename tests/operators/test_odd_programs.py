"""Valid files that no exporter would write in a test's time."""

import struct

import pytest
import torch
from writer import Writer, table

import pterun


def test_a_loop_that_never_ends():
    writer = Writer()
    never = writer.value(False, None)
    writer.instruction("JumpFalseCall", condValueIndex=never, destinationInstruction=0)
    with pytest.raises(pterun.LimitError, match="past the loop_turns limit of 4194304"):
        pterun.load(writer.finish())()


def test_a_view_that_would_take_hours_to_add_up():
    writer, one = Writer(), torch.ones(1)
    sizes = [2**19, 2**19]
    x, total = writer.tensor(one, constant=True), writer.tensor(one[0])
    wide = writer.add("Tensor", scalarType=6, sizes=sizes, dimOrder=[0, 1])
    no, none = writer.value(False, None), writer.value(None, None)
    writer.call("aten::expand_copy.out", [x, writer.value(sizes, None), no, wide, wide])
    writer.call("aten::sum.IntList_out", [wide, none, no, none, total, total])
    writer.plan.outputs = [total]
    with pytest.raises(pterun.LimitError, match=f"has {2**40} bytes, past the memory limit"):
        pterun.load(writer.finish())()


def test_a_weight_that_lies_past_4_gib(tmp_path):
    writer, weight, offset = Writer(), torch.arange(4.0), 2**32 + 64
    writer.plan.outputs = [writer.tensor(weight, constant=True)]
    flatbuffer = writer.finish(
        constantBuffer=[],
        segments=[table("DataSegment", offset=0, size=offset + weight.nbytes)],
        constantSegment=table("SubsegmentOffsets", offsets=[0, offset]),
    )
    (root,), base = struct.unpack_from("<I", flatbuffer), 4096
    header = struct.pack("<4sI3Q", b"eh00", 32, len(flatbuffer) + 32, base, offset + weight.nbytes)
    with open(tmp_path / "large.pte", "wb") as file:
        file.write(struct.pack("<I", root + 32) + flatbuffer[4:8] + header + flatbuffer[8:])
        file.seek(base + offset)  # The gap takes no room on disk.
        file.write(weight.numpy().tobytes())
    assert pterun.load(tmp_path / "large.pte")()[0].tolist() == weight.tolist()
