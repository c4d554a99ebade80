"""The entry point and registries of executorch.runtime, for code written against it."""

from __future__ import annotations

import enum
import functools

from pterun import _native
from pterun._sources import File
from pterun.errors import UnsupportedError
from pterun.program import Program, load


class Verification(enum.Enum):
    """Accepted and ignored: a file is always verified."""

    Minimal = 0
    InternalConsistency = 1


class OperatorRegistry:
    @property
    def operator_names(self) -> set[str]:
        """Every operator in this process, as a .pte names it: "aten::add.out"."""
        return set(_native.operator_names())


class BackendRegistry:
    @property
    def registered_backend_names(self) -> list[str]:
        return _native.backend_names()

    def is_available(self, backend_name: str) -> bool:
        return backend_name in _native.backend_names()


class Runtime:
    def __init__(self) -> None:
        self.operator_registry = OperatorRegistry()
        self.backend_registry = BackendRegistry()

    @staticmethod
    @functools.cache
    def get() -> Runtime:
        return Runtime()

    def load_program(
        self,
        data: File,
        *,
        verification: Verification = Verification.InternalConsistency,
        enable_etdump: bool = False,
        debug_buffer_size: int = 0,
        data_path: File | None = None,
    ) -> Program:
        if enable_etdump:
            raise UnsupportedError("pterun writes no ETDump; use Method.profile or `pterun bench`")
        return load(data, data=data_path)
