"""What torch shipped: the Pythons of each release, and the GPUs of each build."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from packaging.version import Version

from wheelmatrix.arch import ArchList, parse_arch
from wheelmatrix.axes import (
    DATA,
    PLATFORMS,
    Platform,
    Python,
    minor,
    parse_cuda,
    parse_platform,
    parse_python,
    parse_torch,
)
from wheelmatrix.errors import MatrixError
from wheelmatrix.fields import read_bytes

BUILDS_FILE = "torch_builds.tsv"
_RELEASE_COLUMNS = ["cuda", "torch", *map(str, PLATFORMS)]
_BUILD_COLUMNS = ["cuda", "torch", "platform", "on_pypi", "read_from_wheel", "arch_list"]
_MAX_BYTES = 1024 * 1024

K = TypeVar("K")
V = TypeVar("V")


class Release(NamedTuple):
    cuda: Version
    torch: Version

    def __str__(self) -> str:
        return f"CUDA {self.cuda} with torch {self.torch}"


Releases = Mapping[Release, Mapping[Platform, frozenset[Python]]]


class Build(NamedTuple):
    """All the patches and Pythons of one torch minor, for a CUDA line and a platform."""

    cuda: Version
    torch: Version
    platform: Platform

    def __str__(self) -> str:
        return f"CUDA {self.cuda} with torch {self.torch} for {self.platform}"


class BuildFacts(NamedTuple):
    is_on_pypi: bool = False
    # Otherwise the arch list is what PyTorch's release scripts or notes say.
    is_read_from_wheel: bool = False
    arch_list: ArchList = ()


class Builds(dict[Build, BuildFacts]):
    def arch_list(self, platform: Platform, cuda: Version, torch: Version) -> ArchList:
        """Empty if it is not known."""
        return self.get(Build(cuda, minor(torch), platform), BuildFacts()).arch_list

    def cuda_on_pypi(self, platform: Platform, torch: Version) -> Version | None:
        """PyPI has one CUDA build of each release, and none for Windows."""
        wanted = minor(torch), platform
        return next((b.cuda for b in self if self[b].is_on_pypi and b[1:] == wanted), None)


@cache
def built_in_builds() -> Builds:
    return read_builds(DATA / BUILDS_FILE)


def torch_arch_list(torch: str, cuda: str, platform: str) -> tuple[str, ...] | None:
    """The GPUs that torch itself has code for, like ("8.0", "9.0+PTX"). None if it is not known."""
    build = parse_platform(platform), parse_cuda(cuda), parse_torch(torch)
    return tuple(map(str, built_in_builds().arch_list(*build))) or None


def read_lines(path: Path) -> list[str]:
    return read_bytes(path, _MAX_BYTES).decode("utf-8-sig", "replace").splitlines()


def _read_table(
    path: Path, columns: list[str], parse: Callable[[Sequence[str]], tuple[K, V]]
) -> dict[K, V]:
    rows = [
        (number, [cell.strip() for cell in line.strip().split("\t")])
        for number, line in enumerate(read_lines(path), 1)
        if line.strip() and not line.startswith("#")
    ]
    if len(rows) < 2 or rows[0][1] != columns:
        raise MatrixError(f"{path}: needs the tab-separated columns {', '.join(columns)}, and rows")
    table: dict[K, V] = {}
    for number, cells in rows[1:]:
        try:
            if len(cells) != len(columns):
                raise ValueError(f"has {len(cells)} tab-separated columns, not {len(columns)}")
            key, value = parse(cells)
            if key in table:
                raise ValueError(f"repeats {key}")
            table[key] = value
        except ValueError as error:
            raise MatrixError(f"{path}:{number}: {error}") from None
    return table


def _words(cell: str) -> list[str]:
    return [] if cell == "-" else cell.split()


def _parse_yes(cell: str) -> bool:
    if cell.lower() not in ("yes", "no"):
        raise ValueError(f"{cell!r} must be yes or no")
    return cell.lower() == "yes"


def read_releases(path: Path) -> Releases:
    def parse(cells: Sequence[str]) -> tuple[Release, dict[Platform, frozenset[Python]]]:
        pythons = (frozenset(map(parse_python, _words(cell))) for cell in cells[2:])
        release = Release(parse_cuda(cells[0]), parse_torch(cells[1]))
        return release, dict(zip(PLATFORMS, pythons, strict=True))

    return _read_table(path, _RELEASE_COLUMNS, parse)


def read_builds(path: Path) -> Builds:
    def parse(cells: Sequence[str]) -> tuple[Build, BuildFacts]:
        build = Build(parse_cuda(cells[0]), minor(parse_torch(cells[1])), parse_platform(cells[2]))
        arches = tuple(map(parse_arch, _words(cells[5])))
        return build, BuildFacts(_parse_yes(cells[3]), _parse_yes(cells[4]), arches)

    return Builds(_read_table(path, _BUILD_COLUMNS, parse))


def format_releases(releases: Releases) -> list[str]:
    """The header and the rows, in order."""
    rows = [_RELEASE_COLUMNS]
    for release, pythons in sorted(releases.items()):
        lists = [" ".join(map(str, sorted(pythons[platform]))) or "-" for platform in PLATFORMS]
        rows.append([str(release.cuda), str(release.torch), *lists])
    return ["\t".join(row) for row in rows]


def format_builds(builds: Builds) -> list[str]:
    """The header and the rows, in order."""
    rows = [_BUILD_COLUMNS]
    for build in sorted(builds, key=lambda b: (b.cuda, b.torch, PLATFORMS.index(b.platform))):
        *answers, arches = builds[build]
        words = ["yes" if answer else "no" for answer in answers]
        rows.append([*map(str, build), *words, " ".join(map(str, arches)) or "-"])
    return ["\t".join(row) for row in rows]
