"""Reads ELF files, with pyelftools."""

import mmap
from collections.abc import Collection
from typing import IO, Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from wheelmatrix.verify.binary import Binary, UnloadableError, mentions
from wheelmatrix.verify.elf_dynamic import DynamicSegment, read_symbols
from wheelmatrix.verify.fatbin import read_fatbins

# By the header's machine, class, and whether it is little-endian.
_MACHINES = {
    ("EM_X86_64", 64, True): "x86_64",
    ("EM_AARCH64", 64, True): "aarch64",
    ("EM_386", 32, True): "i686",
    ("EM_ARM", 32, True): "armv7l",
    ("EM_PPC64", 64, True): "ppc64le",
    ("EM_PPC64", 64, False): "ppc64",
    ("EM_S390", 64, False): "s390x",
    ("EM_RISCV", 64, True): "riscv64",
    ("EM_LOONGARCH", 64, True): "loongarch64",
}
_NOT_FOR_THE_CPU = {"EM_CUDA", "EM_AMDGPU", "EM_BPF", "EM_INTELGT", "EM_QDSP6", "EM_NONE"}
# Where a file has no PT_GNU_STACK, glibc takes it that these want an executable stack.
_EXECUTABLE_STACK_BY_DEFAULT = {"x86_64", "i686", "armv7l", "s390x"}
_EXECUTABLE = 1
_X86_LEVEL_NEEDED = bytes.fromhex("028000c0 04000000")  # The property's type and size.


def read_elf(path: str, file: IO[bytes], data: mmap.mmap, asked: Collection[str]) -> Binary | None:
    """None for an object file, and for code that no CPU runs."""
    try:
        elf: Any = ELFFile(file)
    except ELFError:
        raise UnloadableError("it is cut off, or its header is damaged") from None
    if elf["e_type"] not in ("ET_DYN", "ET_EXEC") or elf["e_machine"] in _NOT_FOR_THE_CPU:
        return None
    machine = _MACHINES.get((elf["e_machine"], elf.elfclass, elf.little_endian))
    machine = machine or f"{elf.elfclass}-bit {elf['e_machine']}"
    binary = Binary(path, "linux", machine, is_library=elf["e_type"] == "ET_DYN")
    segments = _segments(elf, data)
    sections = list(elf.iter_sections()) if elf["e_shnum"] and elf["e_shoff"] < len(data) else []
    by_type = {section["sh_type"]: section for section in sections}

    _read_segments(binary, segments, data)
    if any(segment["p_type"] == "PT_DYNAMIC" and segment["p_filesz"] for segment in segments):
        DynamicSegment(elf, data, segments).describe(binary, by_type.get("SHT_DYNSYM"))
    elif binary.is_library and binary.path.endswith((".debug", ".dbg")):
        return None
    elif binary.is_library:
        binary.defects.append("it has no dynamic segment")
    if binary.interpreter and not (binary.soname or binary.is_extension):
        binary.is_library = False
    if binary.is_library:
        _read_identification(binary, data)

    binary.defines = binary.exports & set(asked)
    if table := by_type.get("SHT_SYMTAB"):
        binary.has_symbol_table = True
        if asked and mentions(names := table.stringtable.data(), asked):
            symbols = read_symbols(elf, table.data(), names)
            binary.defines |= {name for name, _, place in symbols if place} & set(asked)
    for section in sections:
        if section.name == ".nv_fatbin":
            start = section["sh_offset"]
            binary.device_code |= read_fatbins(data, start, start + section["sh_size"])
    return binary


def _segments(elf: Any, data: mmap.mmap) -> list[Any]:
    """Their headers alone, since pyelftools' own segments need the sections."""
    start, size = elf["e_phoff"], elf.structs.Elf_Phdr.sizeof()
    if elf["e_phentsize"] != size:
        raise UnloadableError("its program headers have the wrong size")
    offsets = range(start, start + size * elf["e_phnum"], size)
    if offsets.stop <= len(data):
        segments = [elf.structs.Elf_Phdr.parse(data[at : at + size]) for at in offsets]
        if all(s["p_offset"] + s["p_filesz"] <= len(data) for s in segments if s["p_filesz"]):
            return segments
    raise UnloadableError("it is cut off")


def _read_identification(binary: Binary, data: mmap.mmap) -> None:
    """glibc accepts the System V ABI, and the first few versions of GNU's."""
    version, abi, abi_version = data[6:9]
    if version != 1 or not any(data[20:24]) or any(data[9:16]):
        binary.defects.append("its ELF header has an unknown version")
    if abi not in (0, 3) or abi_version > (3 if abi else 0):
        binary.defects.append(f"its OS ABI is {abi}, version {abi_version}, which is not Linux's")


def _read_segments(binary: Binary, segments: list[Any], data: mmap.mmap) -> None:
    binary.has_executable_stack = binary.machine in _EXECUTABLE_STACK_BY_DEFAULT
    for segment in segments:
        start, end = segment["p_offset"], segment["p_offset"] + segment["p_filesz"]
        match segment["p_type"]:
            case "PT_LOAD":
                while (segment["p_vaddr"] - start) % binary.page_size:
                    binary.page_size //= 2
            case "PT_INTERP":
                binary.interpreter = data[start:end].partition(b"\0")[0].decode("utf-8", "replace")
            case "PT_GNU_STACK":
                binary.has_executable_stack = bool(segment["p_flags"] & _EXECUTABLE)
            case "PT_GNU_PROPERTY" if (at := data.find(_X86_LEVEL_NEEDED, start, end)) >= 0:
                binary.x86_level = data[at + len(_X86_LEVEL_NEEDED)].bit_length()
