"""Loading a program."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from pterun import _native
from pterun._sources import File, Origin, encode_path, read_source
from pterun.cpu import checked_thread_count
from pterun.errors import InputError, StateError, UnsupportedError
from pterun.limits import checked_limits
from pterun.metadata import MethodMeta
from pterun.session import LoadedFile, Session, checked_seed

if TYPE_CHECKING:
    from pterun._native import Settings, Source

Precision: TypeAlias = Literal["f32", "bf16"]
PRECISIONS = get_args(Precision)  # In the order of pterun_precision.


class Program(Session):
    """A verified .pte file and its weights. Make one with `pterun.load`.

    It is also its own default session. It pickles as its files and options, without that session.
    """

    def __init__(self, sources: Sequence[Source], settings: Settings) -> None:
        self._origins = [Origin.of(source) for source in sources]
        self._settings = settings
        device = (settings[0] or b"cpu").decode()
        _import_backend(device)
        native = _native.Program(sources[0], tuple(sources[1:]), settings)
        super().__init__(LoadedFile(native, device), _native.Session(native))
        self._weight_bytes = native.weight_bytes()

    @property
    def method_names(self) -> set[str]:
        return {metadata.name() for metadata in self._file.methods}

    @property
    def weight_bytes(self) -> int:
        """The size of the constants and delegates in the .pte and the given .ptd files."""
        return self._weight_bytes

    def metadata(self, method_name: str) -> MethodMeta:
        """Describe a method without loading it."""
        return self._file.methods[self._file.index(method_name)]

    def session(self, *, seed: int | None = None) -> Session:
        """A new session, which shares the weights. With a seed, its random numbers repeat."""
        return Session(self._file, _native.Session(self._file.native, checked_seed(seed)))

    def close(self) -> None:
        """Free its files, weights and sessions, once the calls that are running have ended."""
        self._origins = []
        self._file.handles.close()

    def _generator(self) -> _native.Generator:
        """For pterun.llm. It closes with the program."""
        generator = _native.Generator(self._file.native)
        self._file.handles.add(generator)
        if not self._file.is_on_cpu:
            with self.session() as session:  # Loading announces what stays on the CPU.
                names = {method.name() for method in self._file.methods}
                session.load_method(next(n for n in ("decode", "forward", "prefill") if n in names))
        return generator

    def __reduce__(self) -> str | tuple[Any, ...]:
        if not self._origins:
            raise StateError("the program has been closed")
        return _load_again, (self._origins, self._settings)

    def __repr__(self) -> str:
        return f"<pterun.Program {'; '.join(map(repr, self._file.methods))}>"


def load(
    program: File,
    *,
    data: File | Sequence[File] | None = None,
    precision: Precision = "f32",
    device: str = "cpu",
    threads: int | None = None,
    limits: Mapping[str, int] | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> Program:
    """Open and verify a .pte, given as a path, bytes or a binary file.

    `data` is the .ptd, or a list of them, for a program that keeps its weights outside itself.
    `precision="bf16"` lets float32 products round their factors to bfloat16, on a device where
    that is faster. `device` is "cpu", "cuda", "cuda:1" or one that a plugin has registered.
    `threads` and `limits` take the place of the process's settings. `cache` is a folder that keeps
    the packed weights, for other processes to share and later starts to reuse.
    """
    if precision not in PRECISIONS:
        raise UnsupportedError(f"precision is {precision!r}, but must be 'f32' or 'bf16'")
    if not isinstance(device, str) or not device.isprintable():
        raise InputError(f"the device is {device!r}, but must be a name, such as 'cpu'")
    settings = (
        device.encode(),
        None if cache is None else _cache_folder(cache),
        0 if threads is None else checked_thread_count(threads),
        PRECISIONS.index(precision),
        *checked_limits({} if limits is None else limits),
    )
    files = () if data is None else data if isinstance(data, (list, tuple)) else (data,)
    sources = [read_source(program, "program"), *(read_source(file, "data") for file in files)]
    return Program(sources, settings)


def load_library(path: str | os.PathLike[str]) -> None:
    """Add a plugin's operators, backends and devices to the process, for Python and C++ alike."""
    _native.load_library(encode_path(path))


def _import_backend(device: str) -> None:
    if device.partition(":")[0] != "cuda":
        return
    try:
        importlib.import_module("pterun_cuda")
    except ModuleNotFoundError as error:
        if error.name != "pterun_cuda":
            raise
        raise UnsupportedError(
            "the device 'cuda' needs the pterun-cuda wheel; install the one for your driver's "
            "CUDA version (12 or 13), which nvidia-smi shows"
        ) from None


def _cache_folder(cache: object) -> bytes:
    if not isinstance(cache, (str, os.PathLike)) or not os.fspath(cache):
        raise InputError(f"the cache is {cache!r}, but must be the path of a folder")
    return encode_path(os.path.abspath(os.path.expanduser(cache)))


def _load_again(origins: Sequence[Origin], settings: Settings) -> Program:
    program = Program([origin.source for origin in origins], settings)
    for origin in origins:
        origin.check_unchanged()
    return program
