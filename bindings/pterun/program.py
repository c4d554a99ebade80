"""Loading a program and running its methods."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, get_args

from pterun import _native
from pterun.errors import FileError, InputError, NotFoundError, UnsupportedError
from pterun.metadata import BufferInfo, MethodMeta, TensorInfo

if TYPE_CHECKING:
    from pterun._native import Source

File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
Precision: TypeAlias = Literal["f32", "bf16"]
PRECISIONS = get_args(Precision)  # In the order of pterun_precision.


class Event(NamedTuple):
    """One operator's turn in a call, after optimization. Times are from the start of the call."""

    operator: str
    instruction: int
    start_ns: int
    duration_ns: int
    output_shape: tuple[int, ...]


class Method:
    """One entry point of a program, optimized and ready to run. Threads may share it."""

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


class Program:
    """A verified .pte file. Make one with `pterun.load`. Threads may share it."""

    def __init__(self, native: _native.Program, precision: Precision) -> None:
        self._native = native
        self._precision = PRECISIONS.index(precision)
        self._metadata = [MethodMeta(method) for method in native.methods()]
        self._loaded: dict[str, Method] = {}
        self._loading = threading.Lock()

    @property
    def method_names(self) -> set[str]:
        return {metadata.name() for metadata in self._metadata}

    @property
    def weight_bytes(self) -> int:
        """The size of the constants and delegates in the .pte and the given .ptd files."""
        return self._native.weight_bytes()

    def metadata(self, method_name: str) -> MethodMeta:
        """Describe a method without loading it."""
        return self._metadata[self._index(method_name)]

    def load_method(self, name: str) -> Method:
        """Optimize the method on the first call, and return that same one from then on."""
        if method := self._loaded.get(name):
            return method
        index = self._index(name)
        with self._loading:
            if name not in self._loaded:
                self._loaded[name] = Method(
                    _native.Method(self._native, index, self._precision), self._metadata[index]
                )
        return self._loaded[name]

    def __call__(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Run the method "forward"."""
        return self.load_method("forward")(*args, **kwargs)

    def structured(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the method "forward", and nest its outputs as the exported module did."""
        return self.load_method("forward").structured(*args, **kwargs)

    def reset(self) -> None:
        """Reset the mutable buffers of every method."""
        for method in list(self._loaded.values()):
            method.reset()

    def _index(self, name: str) -> int:
        names = [metadata.name() for metadata in self._metadata]
        if name not in names:
            raise NotFoundError(f"there is no method {name!r}; the program has {sorted(names)}")
        return names.index(name)

    def __repr__(self) -> str:
        return f"<pterun.Program {'; '.join(map(repr, self._metadata))}>"


def load(
    program: File, *, data: File | Sequence[File] | None = None, precision: Precision = "f32"
) -> Program:
    """Open and verify a .pte, given as a path, bytes or a binary file.

    `data` is the .ptd, or a list of them, for a program that keeps its weights outside itself.
    `precision="bf16"` lets float32 products round their factors to bfloat16, on a CPU where that
    is faster.
    """
    if precision not in PRECISIONS:
        raise UnsupportedError(f"precision is {precision!r}, but must be 'f32' or 'bf16'")
    files = () if data is None else _as_tuple(data)
    sources = tuple(_source(file, "data") for file in files)
    return Program(_native.Program(_source(program, "program"), sources), precision)


def load_library(path: str | os.PathLike[str]) -> None:
    """Add a plugin's operators and backends to the process, for Python and C++ alike."""
    _native.load_library(_encode(path))


def _as_tuple(items: object) -> tuple[Any, ...]:
    """A lone array is one input; iterating over it would make an input of each row."""
    return tuple(items) if isinstance(items, (list, tuple)) else (items,)


def _encode(path: str | os.PathLike[str]) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise FileError(f"cannot read {os.fspath(path)[:80]!r}: a path cannot hold a null byte")
    return encoded


def _source(file: object, noun: str) -> Source:
    if isinstance(file, (str, os.PathLike)):
        return _encode(file), b""
    if isinstance(file, io.TextIOBase):
        raise InputError(f"the {noun} is a file in text mode; open it with 'rb'")
    if read := getattr(file, "read", None):
        try:
            file = read()
        except (OSError, ValueError) as error:
            raise FileError(f"cannot read the {noun}: {error}") from error
    if isinstance(file, (bytes, bytearray, memoryview)):
        return None, bytes(file)
    raise InputError(
        f"the {noun} is of type {type(file).__name__}, but must be a path, bytes or a binary file"
    )
