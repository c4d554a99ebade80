"""Finds a wheel's native files by what they hold, so that no name can hide one."""

import mmap
import re
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from wheelmatrix.errors import MatrixError
from wheelmatrix.verify.archive import Archive
from wheelmatrix.verify.binary import Binary, UnloadableError, is_command
from wheelmatrix.verify.elf import read_elf
from wheelmatrix.verify.pe import read_pe
from wheelmatrix.verify.python_code import PythonCode, is_for_tests
from wheelmatrix.verify.report import Report
from wheelmatrix.wheel_name import WheelName

_ELF = b"\x7fELF"
_MACH_O_LIBRARY = re.compile(rb"\xcf\xfa\xed\xfe.{8}[\x06\x08]|\xca\xfe\xba\xbe\0\0\0[\1-\4]", re.S)
_STATIC_LIBRARY = b"!<arch>\n"
_LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|dll|pyd)$", re.I)


def read_binary(path: str, file: IO[bytes], is_pe: bool, asked: Collection[str]) -> Binary | None:
    try:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return read_pe(path, data, asked) if is_pe else read_elf(path, file, data, asked)
    except UnloadableError:
        raise
    except Exception as error:  # Both readers raise all kinds for a damaged file.
        raise MatrixError(f"cannot be read: {error}") from None


@dataclass
class Contents:
    name: WheelName
    archive: Archive
    requirements: list[Requirement]
    requires_python: SpecifierSet = field(default_factory=SpecifierSet)
    binaries: list[Binary] = field(default_factory=list)
    # Static libraries, objects, and files that could not be read.
    has_other_native_code: bool = False
    # Those that are named like a library, and hold no native code.
    impostors: list[str] = field(default_factory=list)
    # Those that are named like a library, and are object files or code for a GPU.
    objects: list[str] = field(default_factory=list)
    # The paths of those that need what only some machines have. The package works without them.
    optional: set[str] = field(default_factory=set)
    # Set once it is known to need one minor of torch, and to ask for it.
    torch_pin: SpecifierSet | None = None

    @property
    def libraries(self) -> list[Binary]:
        return [binary for binary in self.binaries if binary.is_library]

    @cached_property
    def library_names(self) -> set[str]:
        """Valid once the binaries have been found."""
        return {name for binary in self.binaries for name in binary.names}

    @cached_property
    def python_code(self) -> PythonCode:
        return PythonCode(self.archive)

    def requires(self, project: str) -> bool:
        return any(canonicalize_name(each.name) == project for each in self.requirements)

    def is_incidental(self, path: str) -> bool:
        """Whether the package works without it, as without a tool that came with a library."""
        if is_for_tests(path) or path in self.optional:
            return True
        program = next((b for b in self.binaries if b.path == path and not b.is_library), None)
        if not program or is_command(path) or _LIBRARY_NAME.search(path):
            return False
        has_headers = any(name.endswith((".h", ".hpp")) for name in self.archive.sizes)
        is_for_importing = any(b.is_extension or has_headers for b in self.libraries)
        return is_for_importing and not self.python_code.mentions(program.name)

    def find_binaries(self, asked: Collection[str], report: Report) -> None:
        """`asked` is the symbols to look up in each."""
        for path in self.archive.sizes:
            head = self.archive.head(path, 4096)
            signature = int.from_bytes(head[0x3C:0x40], "little")
            is_pe = head.startswith(b"MZ") and head.startswith(b"PE\0\0", signature)
            if _MACH_O_LIBRARY.match(head):
                self.binaries.append(Binary(path, "macos", "macOS", is_library=True))
            elif head.startswith(_STATIC_LIBRARY):
                self.has_other_native_code = True
            elif is_pe or head.startswith(_ELF):
                self._read(path, is_pe, asked, report)
            elif _LIBRARY_NAME.search(path) and not re.search(rb"\b(INPUT|GROUP)\b", head):
                # The exception is a linker script, which wheels use in place of a symbolic link.
                self.impostors.append(path)

    def _read(self, path: str, is_pe: bool, asked: Collection[str], report: Report) -> None:
        with tempfile.TemporaryFile() as file:
            self.archive.copy(path, file)
            try:
                binary = read_binary(path, file, is_pe, asked)
                if not binary and not is_pe and _LIBRARY_NAME.search(path):
                    self.objects.append(path)
            except UnloadableError as error:
                report.fault("binary", f"cannot be read: {error}", path)
                binary = None
            except MatrixError as error:
                report.cannot_check("binary", str(error), path)
                binary = None
        if binary:
            self.binaries.append(binary)
        else:
            self.has_other_native_code = True
