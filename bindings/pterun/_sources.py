"""The files that a program is loaded from."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, TypeAlias

from pterun.errors import FileError, InputError

if TYPE_CHECKING:
    from pterun._native import Source

File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


def encode_path(path: str | os.PathLike[str]) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise FileError(f"cannot read {os.fspath(path)[:80]!r}: a path cannot hold a null byte")
    return encoded


def read_source(file: object, noun: str) -> Source:
    if isinstance(file, (str, os.PathLike)):
        return encode_path(file), b""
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


@dataclass(frozen=True)
class Origin:
    """How another process finds the same source: its bytes, or its path, size and time."""

    source: Source
    version: tuple[int, int] | None = None

    @classmethod
    def of(cls, source: Source) -> Origin:
        path = source[0]
        if path is None:
            return cls(source)
        try:
            path = os.path.realpath(path)
            status = os.stat(path)
        except OSError:
            return cls(source)  # Loading it says what is wrong.
        return cls((path, b""), (status.st_size, status.st_mtime_ns))

    def check_unchanged(self) -> None:
        path = self.source[0]
        if path is not None and Origin.of(self.source) != self:
            raise FileError(
                f"{os.fsdecode(path)} has changed since the pickled program was loaded; "
                "load it again, or load it from bytes, which are pickled with it"
            )
