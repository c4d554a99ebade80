"""The files that commands read and write."""

import contextlib
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import pterun

_DAMAGED = (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


def read_arrays(path: Path, choose_keys: Callable[[list[str]], list[str]]) -> Any:
    """The array of an .npy, or a dict of the chosen arrays of an .npz."""
    try:
        with open(path, "rb") as file:
            if not file.peek(6).startswith((b"\x93NUMPY", b"PK")):
                raise ValueError("it is not a .npy or .npz file")
            loaded = np.load(file)
            if isinstance(loaded, np.ndarray):
                return loaded
            return {key: loaded[key] for key in choose_keys(loaded.files)}
    except (OSError, *_DAMAGED) as error:
        reason = getattr(error, "strerror", None) or error
        raise pterun.FileError(f"cannot read {path}: {reason}") from error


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
