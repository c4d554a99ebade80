"""What the checks know of one native file."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from wheelmatrix.gpus import DeviceCode

INIT_PREFIXES = ("PyInit_", "PyInitU_", "PyModExport_", "PyModExportU_")


class UnloadableError(Exception):
    """A file is damaged in a way that its loader is sure to refuse."""


def installed_path(path: str) -> str:
    """Where a file of the wheel lands, from the folder of installed packages, on Linux."""
    if not (match := re.fullmatch(r"[^/]+\.data/(\w+)/(.*)", path)):
        return path
    folders = {
        "platlib": "",
        "purelib": "",
        "data": "../../../",
        "scripts": "../../../bin/",
        "headers": "../../../include/site/",
    }
    return folders[match[1]] + match[2] if match[1] in folders else path


def is_command(path: str) -> bool:
    return installed_path(path).startswith("../../../bin/")


@dataclass(eq=False)
class Binary:
    path: str  # In the wheel.
    system: Literal["linux", "windows", "macos"]
    machine: str  # As a platform tag of its system has it.
    is_library: bool
    soname: str | None = None
    needed: list[str] = field(default_factory=list)
    search_paths: list[str] = field(default_factory=list)
    # An RPATH also serves the libraries that it needs. A RUNPATH does not.
    has_runpath: bool = False
    # For each library and version that it asks for, the symbols: ("libc.so.6", "GLIBC_2.34").
    versions: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    # For each version that it defines, the symbols.
    own_versions: dict[str, set[str]] = field(default_factory=dict)
    # Not those that it can do without.
    imports: set[str] = field(default_factory=set)
    # On Windows each import names its DLL. An ordinal is written #7.
    imports_by_library: dict[str, set[str]] = field(default_factory=dict)
    # All that can satisfy another binary's imports.
    provides: set[str] = field(default_factory=set)
    # Functions only, and not those that may have other definitions.
    exports: set[str] = field(default_factory=set)
    # Those of the symbols asked about that it defines, hidden or not.
    defines: set[str] = field(default_factory=set)
    has_symbol_table: bool = False
    device_code: DeviceCode = field(default_factory=DeviceCode)

    # What is wrong with its headers, on any machine.
    defects: list[str] = field(default_factory=list)
    interpreter: str | None = None
    has_executable_stack: bool = False
    forbids_dlopen: bool = False
    has_packed_relocations: bool = False
    # The largest page of memory that its segments can be mapped with.
    page_size: int = 1 << 16
    # Of the thread-local storage that it wants at a fixed offset.
    static_tls_bytes: int = 0
    # 3 for x86-64-v3.
    x86_level: int = 1

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @cached_property
    def init_functions(self) -> set[str]:
        return {symbol for symbol in self.provides if symbol.startswith(INIT_PREFIXES)}

    @property
    def is_extension(self) -> bool:
        return bool(self.init_functions)

    def key(self, library: str) -> str:
        """A library's name, as this binary's loader compares it."""
        return library.lower() if self.system == "windows" else library

    @property
    def names(self) -> set[str]:
        """What other binaries may ask for it by."""
        return {self.key(name) for name in (self.name, self.soname) if name}

    def resembles(self, other: "Binary") -> bool:
        """Whether they look like two builds of one library."""
        fewest = min(len(self.exports), len(other.exports))
        return 2 * len(self.exports & other.exports) > fewest or self.provides == other.provides


def mentions(table: bytes, symbols: Collection[str]) -> bool:
    """Whether a string table may name one of them. Reading a large symbol table is slow."""
    return any(symbol.encode() + b"\0" in table for symbol in symbols)
