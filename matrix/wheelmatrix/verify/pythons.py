"""Which CPythons a wheel is for, and which of them a binary is for."""

import re

from packaging.tags import Tag

from wheelmatrix.axes import Python, admits
from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.symbol_table import exports, numbers

_SUFFIX = re.compile(r"\.cp(?:ython-)?3(\d+)(t?)[dm]*-([\w-]+)\.(?:so|pyd)$")


def known_pythons() -> list[Python]:
    """Those that the table of symbols has."""
    builds = (build for build in exports() if build.startswith("linux-"))
    return sorted(Python(numbers(build)[1], build.endswith("t")) for build in builds)


def in_suffix(path: str) -> tuple[Python, str] | None:
    """The Python and the platform that a file's name ties it to."""
    match = _SUFFIX.search(path)
    return (Python(int(match[1]), bool(match[2])), match[3]) if match else None


def _of_tag(tag: Tag) -> list[Python]:
    if not (interpreter := re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter)):
        return []
    oldest = int(interpreter[2] or 0)
    if interpreter[1] == "cp" and not tag.abi.startswith("abi3"):
        return [Python(oldest, tag.abi.endswith("t"))]
    is_free_threaded = tag.abi == "abi3t"
    later = [p for p in known_pythons() if p.minor >= oldest]
    return [python for python in later if python.is_free_threaded == is_free_threaded]


def pythons_of(wheel: Contents) -> list[Python]:
    """An open range ends with the newest that is known."""
    tagged = {python for tag in wheel.name.tags for python in _of_tag(tag)}
    return sorted(p for p in tagged if admits(wheel.requires_python, p))


def pythons_loading(binary: Binary, wheel: Contents) -> list[Python]:
    tied = in_suffix(binary.path)
    return [tied[0]] if tied else pythons_of(wheel)
