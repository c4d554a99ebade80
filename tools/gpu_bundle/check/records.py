"""What packing stores for the checks. It needs no particular release of torch or numpy to read."""

import math
import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def bytes_of(tensor: Any) -> bytes:
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().flatten())
    return flat.view(torch.uint8).numpy().tobytes() if len(flat) else b""


def mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


class Place(NamedTuple):
    """Where a row-major tensor lies in a file."""

    offset: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return int(math.prod(self.shape) * getattr(torch, self.dtype).itemsize)

    def read(self, file: Any) -> Any:
        """A view of the file's bytes."""
        dtype, count = getattr(torch, self.dtype), math.prod(self.shape)
        if count == 0:
            return torch.empty(self.shape, dtype=dtype)
        return torch.frombuffer(file, dtype=dtype, count=count, offset=self.offset).view(self.shape)


class Stored(NamedTuple):
    data: bytes
    dtype: str
    shape: tuple[int, ...]

    @staticmethod
    def of(tensor: Any) -> "Stored":
        return Stored(bytes_of(tensor), dtype_name(tensor), tuple(tensor.shape))

    def tensor(self) -> Any:
        return Place(0, self.dtype, self.shape).read(bytearray(self.data))


class Answer(NamedTuple):
    """Each element of an output must be close to that of one of the choices."""

    choices: list[Stored]
    relative: float
    absolute: float


class Call(NamedTuple):
    """A small program, run once."""

    group: str
    description: str
    file: bytes
    inputs: list[Stored]
    # For each output: an Answer, a number, or None if any will do. Without the list, the call has a
    # wrong argument, and may fail but not crash.
    answers: list[Answer | float | None] | None
    disabled_passes: str = ""


@dataclass(frozen=True)
class Model:
    """NAME.py defines forward(weights..., inputs...), whose weights are in NAME.portable.pte."""

    weights: list[Place]
    inputs: list[Stored]
    # A sample of what the model's own code gave at packing.
    answer: Stored


def sample(answer: Any) -> Any:
    return answer.flatten()[:: answer.numel() // 4096 + 1]


@dataclass(frozen=True)
class Llama:
    layers: int
    width: int
    hidden: int
    heads: int
    key_heads: int
    vocabulary: int
    context: int
    # To int8, before each product, as an export for XNNPACK does.
    rounds_activations: bool = True
    block: int = 32
    epsilon: float = 1e-5

    @property
    def channels(self) -> int:
        return self.width // self.heads
