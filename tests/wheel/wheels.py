"""The built wheels, and the binaries in them."""

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

import lief


@dataclass
class Wheel:
    path: Path

    @property
    def platform(self):
        return self.path.stem.rpartition("-")[2]

    @property
    def files(self):
        with zipfile.ZipFile(self.path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    @property
    def binaries(self):
        """Found by their contents, so that no name can hide one."""
        magic = (b"\x7fELF", b"MZ")
        return {
            name: lief.parse(data) for name, data in self.files.items() if data.startswith(magic)
        }

    def library(self, stem):
        package = self.path.name.partition("-")[0]
        return f"{package}/lib/{stem}" + ("-0.dll" if self.platform == "win_amd64" else ".so.0")


def from_environment(variable):
    return [Wheel(Path(path)) for path in os.environ[variable].split()]


def defined_symbols(binary):
    """Hidden symbols too: a private second copy of a registry is the fault to find."""
    if isinstance(binary, lief.PE.Binary):
        return {symbol.name for symbol in binary.symbols if symbol.section_idx > 0}
    return {symbol.name for symbol in binary.symtab_symbols if symbol.shndx != 0}


def exported_symbols(binary):
    if isinstance(binary, lief.PE.Binary):
        return {entry.name for entry in binary.get_export().entries}
    return {symbol.name for symbol in binary.dynamic_symbols if symbol.shndx != 0 and symbol.name}


ALL = from_environment("WHEELS")
CUDA = [Wheel(next(Path(folder).iterdir())) for folder in os.environ["CUDA_WHEELS"].split()]
PROMISED = [line.split() for line in Path(os.environ["SYMBOLS"]).read_text().splitlines()]
