"""What is known of the libraries that a wheel may need without shipping them."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate
from functools import cache

from wheelmatrix.fields import read_yaml
from wheelmatrix.settings import locate
from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents


@cache
def _read(file: str) -> dict[str, tuple[str, ...]]:
    fields = read_yaml(locate(file, None)).mapping(str)
    return {name: patterns.values(str) for name, patterns in fields.items()}


def group(name: str) -> tuple[str, ...]:
    """The patterns that libraries.yml has under that name."""
    return _read("libraries.yml")[name]


def matches(name: str, binary: Binary, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(binary.key(name), binary.key(pattern)) for pattern in patterns)


def is_in_group(group_name: str, name: str, binary: Binary) -> bool:
    return matches(name, binary, group(group_name))


def unshipped(binary: Binary, wheel: Contents) -> list[str]:
    return [name for name in binary.needed if binary.key(name) not in wheel.library_names]


def needs_from(group_name: str, binary: Binary, wheel: Contents) -> list[str]:
    """Its needs that a group of libraries.yml has, and the wheel does not."""
    return [name for name in unshipped(binary, wheel) if is_in_group(group_name, name, binary)]


@cache
def symbols_from(library: str) -> re.Pattern[str] | None:
    """Matches what linking it may bring. None if library_symbols.yml does not know it."""
    patterns = [
        pattern
        for libraries, symbols in _read("library_symbols.yml").items()
        if any(fnmatchcase(library, each) for each in libraries.split())
        for pattern in symbols
    ]
    return re.compile("|".join(map(translate, patterns))) if patterns else None


def is_from_known_library(symbol: str) -> bool:
    symbols = _read("library_symbols.yml").values()
    return any(fnmatchcase(symbol, pattern) for patterns in symbols for pattern in patterns)


def is_stranger(library: str, binary: Binary) -> bool:
    """Whether a Linux library that is not shipped may define any symbol at all."""
    is_libc = is_in_group("linux", library, binary) or is_in_group("glibc", library, binary)
    return not is_libc and library != "libc.so" and not symbols_from(library)
