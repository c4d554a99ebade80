"""Writes a program whose constants lie in a segment after it, where they can be left out."""

import math
import struct
from typing import Any, NamedTuple

import torch
from writer import SCALAR_TYPES, Writer, table

from tools.gpu_bundle.check import records
from tools.gpu_bundle.check.hollow import Encoding, Fill, HollowFile
from tools.gpu_bundle.check.records import Place

_ALIGNMENT = 128
_HEADER = struct.Struct("<4sIQQQ")
_DTYPES = {"float32": "float32", "bfloat16": "bfloat16", "int8": "int8", "int4": "uint8"}


class Number(NamedTuple):
    """Known only during a call."""

    id: int
    bound: int


class Tensor(NamedTuple):
    id: int
    shape: tuple[Any, ...]  # Of ints and Numbers.


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class SegmentedWriter:
    def __init__(self) -> None:
        self.writer = Writer()
        self.places: dict[str, Place] = {}  # From the segment's start, as are the fills.
        self._fills: list[Fill] = []
        self._kept = bytearray()
        self._offsets = [0]
        self._size = self._planned = 0

    def _add(self, shape: tuple[Any, ...], dtype: Any, **fields: Any) -> Tensor:
        sizes = [getattr(size, "bound", size) for size in shape]
        index = self.writer.add(
            "Tensor", scalarType=SCALAR_TYPES[dtype], sizes=sizes, dimOrder=[*range(len(sizes))],
            shapeDynamism=int(sizes != list(shape)), **fields,
        )  # fmt: skip
        return Tensor(index, shape)

    def tensor(self, *shape: Any, dtype: Any = torch.float32) -> Tensor:
        high, low = divmod(self._planned, 1 << 32)
        self._planned += _aligned(8 * math.prod(getattr(size, "bound", size) for size in shape))
        where = table("AllocationDetails", memoryId=1, memoryOffsetLow=low, memoryOffsetHigh=high)
        return self._add(shape, dtype, allocationInfo=where)

    def _constant(self, name: str, dtype: str, shape: tuple[int, ...]) -> Tensor:
        place = self.places[name] = Place(self._size, dtype, shape)
        self._offsets.append(self._size)
        self._size += _aligned(place.size)
        self._kept += bytes(_aligned(place.size) - place.size)
        return self._add(shape, getattr(torch, dtype), dataBufferIdx=len(self._offsets) - 1)

    def constant(self, name: str, values: Any) -> Tensor:
        self._kept += records.bytes_of(values)
        return self._constant(name, records.dtype_name(values), tuple(values.shape))

    def noise(self, name: str, encoding: Encoding, *shape: int, mean: float = 0) -> Tensor:
        tensor = self._constant(name, _DTYPES[encoding], shape)
        place = self.places[name]
        self._fills.append(Fill(place.offset, place.size, encoding, mean, mean / 4))
        return tensor

    def _id(self, value: Any) -> int:
        if isinstance(value, (Tensor, Number)):
            return value.id
        if isinstance(value, list):
            kind = "TensorList" if isinstance(value[0], Tensor) else "IntList"
            return int(self.writer.add(kind, items=[self._id(item) for item in value]))
        return int(self.writer.value(value, None))

    def call(self, operator: str, result: Tensor, *arguments: Any) -> Tensor:
        self.writer.call(operator, [*map(self._id, arguments), result.id, result.id])
        return result

    def number(self, operator: str, bound: int, *arguments: Any) -> Number:
        result = self.writer.add("Int", intVal=bound)
        self.writer.call(operator, [*map(self._id, arguments), result])
        return Number(result, bound)

    def finish(self) -> tuple[HollowFile, dict[str, Place]]:
        self.writer.plan.nonConstBufferSizes = [0, self._planned]
        flat = self.writer.finish(
            constantSegment=table("SubsegmentOffsets", offsets=self._offsets),
            segments=[table("DataSegment", size=self._size)],
        )
        # The header goes after the root's offset and the identifier.
        root, length = struct.unpack_from("<I", flat)[0] + _HEADER.size, len(flat) + _HEADER.size
        base = _aligned(length)
        header = _HEADER.pack(b"eh00", _HEADER.size, length, base, self._size)
        program = (struct.pack("<I", root) + flat[4:8] + header + flat[8:]).ljust(base, b"\0")
        fills = [fill._replace(offset=fill.offset + base) for fill in self._fills]
        places = {name: at._replace(offset=at.offset + base) for name, at in self.places.items()}
        return HollowFile(program + self._kept, fills), places
