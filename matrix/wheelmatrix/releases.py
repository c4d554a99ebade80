"""The release table: which Pythons each CUDA build of torch was published for."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from wheelmatrix.axes import PLATFORMS, Platform, parse_cuda, parse_python, parse_torch
from wheelmatrix.errors import MatrixError
from wheelmatrix.fields import read_bytes

_COLUMNS = ["cuda", "torch", *map(str, PLATFORMS)]
_MAX_BYTES = 1024 * 1024


class Release(NamedTuple):
    cuda: Version
    torch: Version


Releases = Mapping[Release, Mapping[Platform, frozenset[Version]]]


def read_lines(path: Path) -> list[str]:
    return read_bytes(path, _MAX_BYTES).decode("utf-8-sig", "replace").splitlines()


def read_releases(path: Path) -> Releases:
    rows = [
        (number, [cell.strip() for cell in line.strip().split("\t")])
        for number, line in enumerate(read_lines(path), 1)
        if line.strip() and not line.startswith("#")
    ]
    if len(rows) < 2 or rows[0][1] != _COLUMNS:
        raise MatrixError(
            f"{path}: needs the tab-separated columns {', '.join(_COLUMNS)}, and rows"
        )
    releases = {}
    for number, cells in rows[1:]:
        try:
            if len(cells) != len(_COLUMNS):
                raise ValueError(f"has {len(cells)} tab-separated columns, not {len(_COLUMNS)}")
            if (release := Release(parse_cuda(cells[0]), parse_torch(cells[1]))) in releases:
                raise ValueError(f"repeats CUDA {release.cuda} with torch {release.torch}")
            releases[release] = {
                platform: frozenset(map(parse_python, [] if cell == "-" else cell.split()))
                for platform, cell in zip(PLATFORMS, cells[2:], strict=True)
            }
        except ValueError as error:
            raise MatrixError(f"{path}:{number}: {error}") from None
    return releases


def format_releases(releases: Releases) -> list[str]:
    """The header and the rows, in order."""
    rows = [_COLUMNS]
    for release, pythons in sorted(releases.items()):
        lists = [" ".join(map(str, sorted(pythons[platform]))) or "-" for platform in PLATFORMS]
        rows.append([str(release.cuda), str(release.torch), *lists])
    return ["\t".join(row) for row in rows]
