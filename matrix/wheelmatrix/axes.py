"""The values of the grid's axes, and how people write them. Parsers raise ValueError."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging import tags
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelmatrix.errors import choices

DATA = Path(__file__).parent / "data"


@dataclass(frozen=True)
class Platform:
    name: str
    wheel_tag: str
    # Its name in //platforms.
    bazel_name: str
    conda_subdir: str

    @property
    def is_arm(self) -> bool:
        return self.bazel_name.endswith("aarch64")

    @property
    def compatible_tags(self) -> list[str]:
        """pip derives only some of the older manylinux tags from a newer one."""
        if not self.wheel_tag.startswith("manylinux_"):
            return [self.wheel_tag]
        _, _, newest, machine = self.wheel_tag.split("_", 3)
        older = [f"manylinux_2_{minor}_{machine}" for minor in range(int(newest), 16, -1)]
        return [*older, f"manylinux2014_{machine}"]

    def __str__(self) -> str:
        return self.name


def _read_platforms() -> tuple[Platform, ...]:
    literal = (DATA / "platforms.bzl").read_text("utf-8").partition("\nPLATFORMS = ")[2]
    return tuple(
        Platform(row["name"], row["wheel_tag"], bazel_name, row["conda_subdir"])
        for bazel_name, row in ast.literal_eval(literal).items()
    )


LINUX, WINDOWS, LINUX_AARCH64 = PLATFORMS = _read_platforms()


class Python(Version):
    """A CPython's version and ABI. The free-threaded 3.14t sorts between 3.14 and 3.15."""

    def __init__(self, minor: int, is_free_threaded: bool = False) -> None:
        super().__init__(f"3.{minor}")
        self.is_free_threaded = is_free_threaded

    @property
    def abi(self) -> str:
        return f"cp{self}".replace(".", "")

    def tags(self, platform_tags: Sequence[str]) -> frozenset[tags.Tag]:
        """Those of the wheels that it can install. A free-threaded one takes no abi3."""
        own = tags.cpython_tags(self.release, [self.abi], platform_tags)
        pure = tags.compatible_tags(self.release, python_tag(self), platform_tags)
        return frozenset(t for t in (*own, *pure) if t.abi != "abi3" or not self.is_free_threaded)

    def __str__(self) -> str:
        return f"3.{self.minor}{'t' * self.is_free_threaded}"

    def __hash__(self) -> int:
        return hash(str(self)) if self.is_free_threaded else super().__hash__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and _rank(self) == _rank(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: object) -> bool:
        return _rank(self) < _rank(other) if isinstance(other, Version) else NotImplemented

    def __le__(self, other: object) -> bool:
        return self < other or self == other

    def __gt__(self, other: object) -> bool:
        return not self <= other

    def __ge__(self, other: object) -> bool:
        return not self < other


def _rank(version: Version) -> tuple[tuple[int, ...], bool]:
    return version.release, isinstance(version, Python) and version.is_free_threaded


def parse_platform(text: str) -> Platform:
    for platform in PLATFORMS:
        if text.lower() == platform.name:
            return platform
    # Spelling is a poor guide here: "arm64" looks nothing like the name to use.
    meant = LINUX_AARCH64 if re.search("a?arch|arm", text.lower()) else None
    meant = meant or next((p for p in PLATFORMS if text.lower().startswith(p.name[:3])), None)
    raise ValueError(f"unknown platform {text!r}; {choices(str(meant or text), PLATFORMS)}")


def parse_cuda(text: str) -> Version:
    """12.8, or cu128 as PyTorch's index has it."""
    match = re.fullmatch(r"(?:cu)?(\d\d)\.?(\d)", text.lower())
    if not match:
        raise ValueError(f"{text!r} is not a CUDA line; write it like 12.8 or cu128")
    return Version(f"{match[1]}.{match[2]}")


def parse_python(text: str) -> Python:
    """3.12 or cp312; 3.14t or cp314t."""
    match = re.fullmatch(r"(?:3\.|cp3|py3)(\d\d?)(t?)", text.lower())
    if not match:
        raise ValueError(f"{text!r} is not a Python version; write it like 3.12 or 3.14t")
    return Python(int(match[1]), bool(match[2]))


def parse_torch(text: str) -> Version:
    if not re.fullmatch(r"\d{1,4}\.\d{1,4}(\.\d{1,4})?", text):
        raise ValueError(f"{text!r} is not a torch version; write it like 2.10 or 2.10.0")
    return Version(text)


def minor(version: Version) -> Version:
    return Version(f"{version.major}.{version.minor}")


def names_release(wanted: Version, release: Version) -> bool:
    """2.9 names every patch of it, and 2.9.0 only the one."""
    return release.release[: len(wanted.release)] == wanted.release


def admits(versions: SpecifierSet, wanted: Version) -> bool:
    """Whether any release of that minor satisfies it."""
    named = [spec.version.removesuffix(".*") for spec in versions if spec.operator != "==="]
    candidates = [f"{minor(wanted)}.{patch}" for patch in range(10)]
    candidates += [text for text in named if Version(text).release[:2] == wanted.release]
    return any(versions.contains(candidate, prereleases=True) for candidate in candidates)


def cuda_tag(cuda: Version) -> str:
    return f"cu{cuda.major}{cuda.minor}"


def python_tag(python: Version) -> str:
    """The interpreter's tag, which says nothing of the ABI."""
    return f"cp{python.major}{python.minor}"
