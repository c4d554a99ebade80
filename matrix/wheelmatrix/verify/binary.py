"""What the checks know of one native file."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from wheelmatrix.gpus import DeviceCode


@dataclass
class Binary:
    path: str  # In the wheel.
    system: Literal["linux", "windows", "macos"]
    machine: str  # As a platform tag of its system has it.
    is_library: bool
    soname: str | None = None
    needed: list[str] = field(default_factory=list)
    search_paths: list[str] = field(default_factory=list)
    # For each library and version that it asks for, the symbols: ("libc.so.6", "GLIBC_2.34").
    versions: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)
    # All that can satisfy another binary's imports.
    provides: set[str] = field(default_factory=set)
    # Functions only, and not those that may have other definitions.
    exports: set[str] = field(default_factory=set)
    # Those of the symbols asked about that it defines, hidden or not.
    defines: set[str] = field(default_factory=set)
    has_symbol_table: bool = False
    device_code: DeviceCode = field(default_factory=DeviceCode)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_extension(self) -> bool:
        return any(symbol.startswith(("PyInit_", "PyModExport_")) for symbol in self.exports)

    def key(self, library: str) -> str:
        """A library's name, as this binary's loader compares it."""
        return library.lower() if self.system == "windows" else library

    @property
    def names(self) -> set[str]:
        """What other binaries may ask for it by."""
        return {self.key(name) for name in (self.name, self.soname) if name}


def mentions(table: bytes, symbols: Collection[str]) -> bool:
    """Whether a string table may name one of them. Reading a large symbol table is slow."""
    return any(symbol.encode() + b"\0" in table for symbol in symbols)
