"""The files that commands read and write."""

import contextlib
import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import pterun

_NUMBERED = re.compile(r"(?:in|input|arr)_?(\d+)")
_DAMAGED = (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


def _read(path: Path) -> list[Any]:
    try:
        with open(path, "rb") as file:
            if not file.peek(6).startswith((b"\x93NUMPY", b"PK")):
                raise ValueError("it is not a .npy or .npz file")
            loaded = np.load(file)
            if isinstance(loaded, np.ndarray):
                return [loaded]
            numbers = {key: int(m[1]) for key in loaded.files if (m := _NUMBERED.fullmatch(key))}
            return [loaded[key] for key in sorted(numbers, key=numbers.__getitem__) or loaded.files]
    except (OSError, *_DAMAGED) as error:
        reason = getattr(error, "strerror", None) or error
        raise pterun.FileError(f"cannot read {path}: {reason}") from error


def read_inputs(paths: Sequence[Path], metadata: pterun.MethodMeta) -> list[Any]:
    """The arrays of the files, in order. One with no axes may stand for a number."""
    arrays = [array for path in paths for array in _read(path)]
    tensors = sum(declared.tensor is not None for declared in metadata.inputs)
    if len(arrays) == tensors:
        rest = iter(arrays)
        return [next(rest) if declared.tensor else declared.example for declared in metadata.inputs]
    if len(arrays) != len(metadata.inputs):
        raise pterun.InputError(f"the input files hold {len(arrays)} arrays, but {metadata}")
    return [
        array if declared.tensor or np.ndim(array) else array[()]
        for array, declared in zip(arrays, metadata.inputs, strict=True)
    ]


@contextlib.contextmanager
def replacing(path: Path, sources: Sequence[Path]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    if path.exists() and any(path.samefile(source) for source in sources):
        raise pterun.InputError(f"cannot write {path}: the command reads it")
    if path.exists() and not path.is_file():
        raise pterun.FileError(f"cannot write {path}: it is not a regular file")
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise pterun.FileError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
