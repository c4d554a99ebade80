"""Reads ELF files, with pyelftools."""

import mmap
import struct
from collections.abc import Collection, Iterator
from typing import IO, Any

from elftools.elf.elffile import ELFFile

from wheelmatrix.verify.binary import Binary, mentions
from wheelmatrix.verify.fatbin import read_fatbins

_MACHINES = {
    ("EM_X86_64", True): "x86_64",
    ("EM_AARCH64", True): "aarch64",
    ("EM_386", True): "i686",
    ("EM_ARM", True): "armv7l",
    ("EM_PPC64", True): "ppc64le",
    ("EM_PPC64", False): "ppc64",
    ("EM_S390", False): "s390x",
    ("EM_RISCV", True): "riscv64",
    ("EM_LOONGARCH", True): "loongarch64",
}
_NOT_FOR_THE_CPU = {"EM_CUDA", "EM_AMDGPU", "EM_BPF", "EM_INTELGT", "EM_QDSP6", "EM_NONE"}
_GLOBAL_FUNCTION = 1 << 4 | 2
_WEAK = 2


def read_elf(path: str, file: IO[bytes], data: mmap.mmap, asked: Collection[str]) -> Binary | None:
    """None for an object file, and for code that no CPU runs."""
    elf: Any = ELFFile(file)
    if elf["e_type"] not in ("ET_DYN", "ET_EXEC") or elf["e_machine"] in _NOT_FOR_THE_CPU:
        return None
    machine = _MACHINES.get((elf["e_machine"], elf.little_endian), str(elf["e_machine"]))
    binary = Binary(path, "linux", machine, is_library=elf["e_type"] == "ET_DYN")
    is_dynamic = False
    for segment in elf.iter_segments():
        if segment["p_offset"] + segment["p_filesz"] > len(data):
            raise ValueError("it is cut off")
        if segment["p_type"] == "PT_INTERP":
            binary.is_library = False
        elif segment["p_type"] == "PT_DYNAMIC" and segment["p_filesz"]:
            is_dynamic = True
            _read_dynamic(binary, segment)

    by_type = {section["sh_type"]: section for section in elf.iter_sections()}
    if "SHT_DYNSYM" in by_type:
        _read_dynamic_symbols(binary, elf, by_type)
    elif is_dynamic:
        raise ValueError("it has no section headers, so its symbols cannot be found")
    binary.defines = binary.exports & set(asked)
    if table := by_type.get("SHT_SYMTAB"):
        binary.has_symbol_table = True
        if mentions(table.stringtable.data(), asked):
            binary.defines |= {n for n, _, place in _symbols(elf, table) if place} & set(asked)
    if section := elf.get_section_by_name(".nv_fatbin"):
        start = section["sh_offset"]
        binary.device_code = read_fatbins(data, start, start + section["sh_size"])
    return binary


def _read_dynamic(binary: Binary, segment: Any) -> None:
    for tag in segment.iter_tags():
        match tag["d_tag"]:
            case "DT_NEEDED":
                binary.needed.append(tag.needed)
            case "DT_SONAME":
                binary.soname = tag.soname
            case "DT_RPATH" if tag.rpath:
                binary.search_paths += tag.rpath.split(":")
            case "DT_RUNPATH" if tag.runpath:
                binary.search_paths += tag.runpath.split(":")
            case "DT_FLAGS_1" if tag["d_val"] & 0x8000000:  # DF_1_PIE
                binary.is_library = False


def _symbols(elf: Any, table: Any) -> Iterator[tuple[str, int, int]]:
    """Each one's name, st_info and section. pyelftools takes a minute for a million of them."""
    layout = ("<" if elf.little_endian else ">") + ("IBxH16x" if elf.elfclass == 64 else "I8xBxH")
    names = table.stringtable.data()
    for start, info, place in struct.iter_unpack(layout, table.data()):
        yield names[start : names.index(0, start)].decode("utf-8", "replace"), info, place


def _read_dynamic_symbols(binary: Binary, elf: Any, by_type: dict[str, Any]) -> None:
    wanted = {}
    if needs := by_type.get("SHT_GNU_verneed"):
        for library, versions in needs.iter_versions():
            for version in versions:
                users = binary.versions.setdefault((library.name, version.name), [])
                wanted[version["vna_other"]] = users
    numbers = by_type["SHT_GNU_versym"].data() if wanted else b""
    order: Any = "little" if elf.little_endian else "big"
    for index, (name, info, place) in enumerate(_symbols(elf, by_type["SHT_DYNSYM"])):
        if place:
            binary.provides.add(name)
            if info == _GLOBAL_FUNCTION:
                binary.exports.add(name)
        elif name and info >> 4 != _WEAK:
            binary.imports.add(name)
        number = int.from_bytes(numbers[2 * index : 2 * index + 2], order) & 0x7FFF
        wanted.get(number, []).append(name)
