"""A file without its large weights, which a seed makes again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

Encoding = Literal["float32", "bfloat16", "int8", "int4"]
_ELEMENT_BYTES = {"float32": 4, "bfloat16": 2, "int8": 1, "int4": 1}
_CHUNK = 1 << 20


class Fill(NamedTuple):
    """Uniform noise, seeded by its offset. Integers take all their values, evenly around 0."""

    offset: int
    size: int  # In bytes.
    encoding: Encoding
    mean: float = 0
    deviation: float = 0

    def chunks(self) -> Iterator[Any]:
        # numpy keeps a generator's raw bits the same in every release, but not its distributions.
        bits = np.random.PCG64(self.offset)
        total = self.size // _ELEMENT_BYTES[self.encoding]
        for start in range(0, total, _CHUNK):
            count = min(_CHUNK, total - start)
            yield self._encode(bits.random_raw(count // 4 + 1))[:count]

    def _encode(self, words: Any) -> Any:
        octets = words.view(np.uint8)
        if self.encoding == "int8":
            return octets
        if self.encoding == "int4":
            # Each half is offset by 8. A -8 becomes 0, or a row's sum would grow with its length.
            low, high = (half | (half == 0) * np.uint8(8) for half in (octets & 15, octets >> 4))
            return low | high << 4
        values = words.view(np.int16) * np.float32(self.deviation * 3**0.5 / 2**15)
        values += np.float32(self.mean)
        return values if self.encoding == "float32" else values.view(np.uint16)[1::2].copy()


@dataclass(frozen=True)
class HollowFile:
    kept: bytes  # All that lies outside the fills.
    fills: list[Fill]  # In order.

    @staticmethod
    def of(file: bytes | bytearray, fills: Iterable[Fill]) -> "HollowFile":
        ordered = sorted(fills)
        starts = [0, *(fill.offset + fill.size for fill in ordered)]
        ends = [*(fill.offset for fill in ordered), len(file)]
        kept = b"".join(file[start:end] for start, end in zip(starts, ends, strict=True))
        return HollowFile(kept, ordered)

    def chunks(self) -> Iterator[Any]:
        filled = used = 0
        for fill in self.fills:
            yield self.kept[used : fill.offset - filled]
            used = fill.offset - filled
            yield from fill.chunks()
            filled += fill.size
        yield self.kept[used:]

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(self.chunks())
