"""Reads what the loader reads: the dynamic segment, and the tables that it points to.

pyelftools needs the section headers for these, and takes a minute for a million symbols.
"""

import mmap
import struct
from collections.abc import Iterator
from typing import Any

from elftools.elf.enums import ENUM_D_TAG

from wheelmatrix.verify.binary import Binary

_TAGS = {number: name for name, number in ENUM_D_TAG.items()}
_GLOBAL_FUNCTION = 1 << 4 | 2
_LOCAL, _WEAK = 0, 2
_NOOPEN, _PIE = 0x40, 0x8000000
_BASE_VERSION, _WEAK_VERSION = 1, 2
_MOST_VERSIONS = 1 << 15
# The relocation that gives a thread-local variable a fixed offset.
_FIXED_TLS = {"x86_64": 18, "aarch64": 1030}


def _name(names: bytes, start: int) -> str:
    return names[start : names.index(0, start)].decode("utf-8", "replace")


def read_symbols(elf: Any, table: bytes, names: bytes) -> Iterator[tuple[str, int, int]]:
    """Each one's name, st_info and section."""
    layout = ("<" if elf.little_endian else ">") + ("IBxH16x" if elf.elfclass == 64 else "I8xBxH")
    for start, info, place in struct.iter_unpack(layout, table):
        yield _name(names, start), info, place


class DynamicSegment:
    def __init__(self, elf: Any, data: mmap.mmap, segments: list[Any]) -> None:
        self._elf, self._data, self._segments = elf, data, segments
        self._order = "<" if elf.little_endian else ">"
        self._entries: list[tuple[str, int]] = []
        own = next(segment for segment in segments if segment["p_type"] == "PT_DYNAMIC")
        layout, size = ("qQ", 16) if elf.elfclass == 64 else ("iI", 8)
        for at in range(own["p_offset"], own["p_offset"] + own["p_filesz"], size):
            tag, value = self._unpack(layout, at)
            if not tag:
                break
            self._entries.append((_TAGS.get(tag, ""), value))
        self._values = dict(self._entries)
        self._names = self._table("DT_STRTAB", self._values["DT_STRSZ"])

    def _unpack(self, layout: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from(self._order + layout, self._data, at)

    def _offset(self, tag: str) -> int:
        for segment in self._segments:
            distance = self._values[tag] - segment["p_vaddr"]
            if segment["p_type"] == "PT_LOAD" and 0 <= distance < segment["p_filesz"]:
                return int(segment["p_offset"] + distance)
        raise ValueError(f"its {tag} lies outside the file")

    def _table(self, tag: str, size: int) -> bytes:
        start = self._offset(tag)
        if start + size > len(self._data):
            raise ValueError(f"its {tag} runs past the end of the file")
        return self._data[start : start + size]

    def describe(self, binary: Binary, symbol_section: Any) -> None:
        values = self._values
        binary.needed = [_name(self._names, at) for tag, at in self._entries if tag == "DT_NEEDED"]
        if "DT_SONAME" in values:
            binary.soname = _name(self._names, values["DT_SONAME"])
        binary.has_runpath = "DT_RUNPATH" in values
        paths = _name(self._names, values.get("DT_RUNPATH", values.get("DT_RPATH", 0)))
        binary.search_paths = paths.split(":") if paths else []
        binary.is_library &= not values.get("DT_FLAGS_1", 0) & _PIE
        binary.forbids_dlopen = bool(values.get("DT_FLAGS_1", 0) & _NOOPEN)
        binary.has_packed_relocations = "DT_RELR" in values

        size = 24 if self._elf.elfclass == 64 else 16
        count = symbol_section["sh_size"] // size if symbol_section else self._count_symbols(size)
        symbols = list(read_symbols(self._elf, self._table("DT_SYMTAB", count * size), self._names))
        self._read_symbols(binary, symbols)
        tls = sum(s["p_memsz"] for s in self._segments if s["p_type"] == "PT_TLS")
        if tls and self._has_fixed_tls(binary.machine, symbols):
            binary.static_tls_bytes = tls

    def _count_symbols(self, size: int) -> int:
        """Only a section header or the old hash table says. Else the next table marks the end."""
        if "DT_HASH" in self._values:
            return self._unpack("4xI", self._offset("DT_HASH"))[0]
        start = self._values["DT_SYMTAB"]
        tables = "DT_STRTAB", "DT_GNU_HASH", "DT_VERSYM", "DT_VERDEF", "DT_VERNEED", "DT_RELA"
        end = min(self._values[tag] for tag in tables if self._values.get(tag, 0) > start)
        return (end - start) // size

    def _chain(self, at: int, layout: str) -> Iterator[tuple[int, ...]]:
        """Each record's offset and fields, but for the last, which is the way to the next."""
        for _ in range(_MOST_VERSIONS):
            *fields, step = self._unpack(layout, at)
            yield at, *fields
            if not step:
                return
            at += step
        raise ValueError("its list of versions does not end")

    def _read_versions(self, binary: Binary) -> tuple[dict[int, list[str]], dict[int, set[str]]]:
        """By a version's number, where its symbols go: those needed, and those defined."""
        needed: dict[int, list[str]] = {}
        defined: dict[int, set[str]] = {}
        if "DT_VERNEED" in self._values:
            for at, library, first in self._chain(self._offset("DT_VERNEED"), "4xIII"):
                for _, flags, number, name in self._chain(at + first, "4xHHII"):
                    if number in needed:
                        raise ValueError("two of its versions have one number")
                    key = _name(self._names, library), _name(self._names, name)
                    is_optional = flags & _WEAK_VERSION
                    needed[number] = [] if is_optional else binary.versions.setdefault(key, [])
        if "DT_VERDEF" in self._values:
            for at, flags, number, first in self._chain(self._offset("DT_VERDEF"), "2xHH6xII"):
                if not flags & _BASE_VERSION:
                    version = _name(self._names, self._unpack("I", at + first)[0])
                    defined[number] = binary.own_versions.setdefault(version, set())
        return needed, defined

    def _read_symbols(self, binary: Binary, symbols: list[tuple[str, int, int]]) -> None:
        needed, defined = self._read_versions(binary)
        numbers: tuple[int, ...] = (0,) * len(symbols)
        if "DT_VERSYM" in self._values:
            numbers = self._unpack(f"{len(symbols)}H", self._offset("DT_VERSYM"))
        for (name, info, place), number in zip(symbols, numbers, strict=True):
            if info >> 4 == _LOCAL:
                continue
            if place:
                binary.provides.add(name)
                if info == _GLOBAL_FUNCTION:
                    binary.exports.add(name)
                defined.get(number & 0x7FFF, set()).add(name)
            elif info >> 4 != _WEAK:
                binary.imports.add(name)
            needed.get(number & 0x7FFF, []).append(name)

    def _has_fixed_tls(self, machine: str, symbols: list[tuple[str, int, int]]) -> bool:
        if machine not in _FIXED_TLS or not self._values.get("DT_RELASZ"):
            return False
        table = self._table("DT_RELA", self._values["DT_RELASZ"])
        return any(
            kind == _FIXED_TLS[machine] and (not symbol or symbols[symbol][2])
            for kind, symbol in struct.iter_unpack("<8xII8x", table)
        )
