"""Reads Windows programs and DLLs, with pefile."""

import mmap
import struct
from collections.abc import Collection

import pefile

from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.fatbin import read_fatbins

_MACHINES = {0x8664: "amd64", 0x14C: "win32", 0xAA64: "arm64"}
_DIRECTORIES = [pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{d}"] for d in ("IMPORT", "EXPORT")]
_DOTNET = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR"]
_SYMBOL = struct.Struct("<8s4xh3xB")


def _text(name: bytes) -> str:
    return name.decode("utf-8", "replace")


def read_pe(path: str, data: mmap.mmap, asked: Collection[str]) -> Binary | None:
    """None for a .NET assembly, which runs on any machine."""
    pe = pefile.PE(data=data, fast_load=True, max_symbol_exports=1 << 17)
    directories = pe.OPTIONAL_HEADER.DATA_DIRECTORY
    if len(directories) > _DOTNET and directories[_DOTNET].Size:
        return None
    if any(s.PointerToRawData + s.SizeOfRawData > len(data) for s in pe.sections):
        raise ValueError("it is cut off")
    pe.parse_data_directories(_DIRECTORIES)
    machine = _MACHINES.get(pe.FILE_HEADER.Machine, hex(pe.FILE_HEADER.Machine))
    binary = Binary(path, "windows", machine, is_library=pe.is_dll())
    # Those that it loads on first use are left out: a program may do without them.
    for library in getattr(pe, "DIRECTORY_ENTRY_IMPORT", []):
        binary.needed.append(_text(library.dll))
        binary.imports |= {_text(entry.name) for entry in library.imports if entry.name}
    if exports := getattr(pe, "DIRECTORY_ENTRY_EXPORT", None):
        binary.exports = {_text(s.name) for s in exports.symbols if s.name and not s.forwarder}
        binary.provides = {_text(s.name) for s in exports.symbols if s.name}
    binary.defines = binary.exports & set(asked)
    binary.has_symbol_table = pe.FILE_HEADER.NumberOfSymbols > 0
    if asked and binary.has_symbol_table:
        header = pe.FILE_HEADER
        defined = _coff_definitions(data, header.PointerToSymbolTable, header.NumberOfSymbols)
        binary.defines |= defined & set(asked)
    for section in pe.sections:
        if section.Name == b".nv_fatb":
            start, size = section.PointerToRawData, section.Misc_VirtualSize
            binary.device_code |= read_fatbins(data, start, start + size)
    return binary


def _coff_definitions(data: mmap.mmap, start: int, count: int) -> set[str]:
    """pefile does not read this table, which MinGW keeps in what it links."""
    strings, names = start + count * _SYMBOL.size, set()
    while start < strings:
        name, section, extra_records = _SYMBOL.unpack_from(data, start)
        if name.startswith(bytes(4)):
            first = strings + int.from_bytes(name[4:], "little")
            name = data[first : data.find(b"\0", first, first + 4096) + 1]
        if section > 0:
            names.add(_text(name.rstrip(b"\0")))
        start += (1 + extra_records) * _SYMBOL.size
    return names
