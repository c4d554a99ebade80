"""Calling one method of a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pterun import _native
from pterun.metadata import BufferInfo, MethodMeta, TensorInfo


class Event(NamedTuple):
    """One operator's turn in a call, after optimization. Times are from the start of the call."""

    operator: str
    instruction: int
    start_ns: int
    duration_ns: int
    output_shape: tuple[int, ...]


class Method:
    """One entry point of a program, ready to run in one session."""

    def __init__(self, native: _native.Method, metadata: MethodMeta) -> None:
        self._native = native
        self.metadata = metadata

    @property
    def buffers(self) -> list[BufferInfo]:
        """Its mutable buffers."""
        return [
            BufferInfo(value[8] or None, TensorInfo(value), has_first_contents)
            for value, has_first_contents in self._native.buffers()
        ]

    @property
    def cpu_operators(self) -> dict[str, int]:
        """The calls that its device has no kernel for, and leaves to the CPU, by operator."""
        return self._native.cpu_operators()

    def execute(self, inputs: Sequence[Any]) -> list[Any]:
        """Run on a flat list of arrays, tensors and numbers, in the file's order."""
        return self._native.execute(_as_tuple(inputs))

    def profile(self, inputs: Sequence[Any]) -> list[Event]:
        """Run like `execute`, and return where the time went in place of the outputs."""
        return [Event(*event) for event in self._native.profile(_as_tuple(inputs))]

    def reset(self) -> None:
        """Give its mutable buffers, such as a KV cache, their first contents again."""
        self._native.reset()

    def __call__(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Run on arguments like those that it was exported with, and return a flat list."""
        if kwargs or not self.metadata._is_flat:
            args = tuple(self.metadata.flatten(*args, **kwargs))
        return self._native.execute(args)

    def structured(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call it, and nest the outputs as the exported module did."""
        self.metadata._result_tree()  # Fails before the call can change a buffer.
        return self.metadata.unflatten(self(*args, **kwargs))

    def __repr__(self) -> str:
        return f"<pterun.Method {self.metadata}>"


def _as_tuple(items: object) -> tuple[Any, ...]:
    """A lone array is one input; iterating over it would make an input of each row."""
    return tuple(items) if isinstance(items, (list, tuple)) else (items,)
