"""Reads Windows programs and DLLs, with pefile."""

import mmap
import struct
from collections.abc import Collection
from typing import Any

import pefile

from wheelmatrix.verify.binary import Binary, UnloadableError
from wheelmatrix.verify.fatbin import read_fatbins

_MACHINES = {0x8664: "amd64", 0x14C: "win32", 0xAA64: "arm64"}
_DIRECTORIES = [pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{d}"] for d in ("IMPORT", "EXPORT")]
_DOTNET = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR"]
_SYMBOL = struct.Struct("<8s4xh3xB")
_LONGEST_NAME = 1 << 13


def _text(name: bytes) -> str:
    return name.decode("utf-8", "replace")


def read_pe(path: str, data: mmap.mmap, asked: Collection[str]) -> Binary | None:
    """None for a .NET assembly, which runs on any machine."""
    try:
        pe = pefile.PE(data=data, fast_load=True, max_symbol_exports=1 << 17)
    except pefile.PEFormatError:
        raise UnloadableError("it is cut off, or its header is damaged") from None
    directories = pe.OPTIONAL_HEADER.DATA_DIRECTORY
    if len(directories) > _DOTNET and directories[_DOTNET].Size:
        return None
    ends = (s.PointerToRawData + s.SizeOfRawData for s in pe.sections if s.SizeOfRawData)
    if max(ends, default=pe.OPTIONAL_HEADER.SizeOfHeaders) > len(data):
        raise UnloadableError("it is cut off")
    pe.parse_data_directories(_DIRECTORIES)
    machine = _MACHINES.get(pe.FILE_HEADER.Machine, hex(pe.FILE_HEADER.Machine))
    binary = Binary(path, "windows", machine, is_library=pe.is_dll())
    if not pe.FILE_HEADER.IMAGE_FILE_EXECUTABLE_IMAGE:
        binary.defects.append("its header says that linking it failed")
    if (pe.PE_TYPE == pefile.OPTIONAL_HEADER_MAGIC_PE) != (machine == "win32"):
        binary.defects.append(f"its header has the wrong word size for {machine}")
    # Those that it loads on first use are left out: a program may do without them.
    for library in getattr(pe, "DIRECTORY_ENTRY_IMPORT", []):
        binary.needed.append(_text(library.dll))
        names = {
            f"#{entry.ordinal}" if entry.import_by_ordinal else _name_at(data, entry.name_offset)
            for entry in library.imports
        }
        binary.imports |= names
        binary.imports_by_library.setdefault(binary.needed[-1], set()).update(names)
    if exports := getattr(pe, "DIRECTORY_ENTRY_EXPORT", None):
        binary.exports = {_text(s.name) for s in exports.symbols if s.name and not s.forwarder}
        binary.provides = _exported_names(pe, data, exports.struct)
        binary.provides |= {f"#{symbol.ordinal}" for symbol in exports.symbols}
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


def _exported_names(pe: Any, data: mmap.mmap, directory: Any) -> set[str]:
    """pefile stops at a name with a character that it does not expect."""
    if not (count := directory.NumberOfNames):
        return set()
    table = struct.unpack_from(f"<{count}I", data, pe.get_offset_from_rva(directory.AddressOfNames))
    return {_name_at(data, pe.get_offset_from_rva(address)) for address in table}


def _name_at(data: mmap.mmap, start: int) -> str:
    """pefile cuts a name short at 512 bytes, and C++ has longer ones."""
    return _text(data[start : data.find(b"\0", start, start + _LONGEST_NAME)])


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
