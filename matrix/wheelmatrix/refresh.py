"""Rebuilding the release table from an index laid out like PyTorch's: URL/cu128/torch/."""

import os
import re
import tempfile
from collections import defaultdict
from pathlib import Path

from packaging.tags import Tag
from packaging.version import Version

from wheelmatrix.axes import (
    LINUX,
    LINUX_AARCH64,
    PLATFORMS,
    WINDOWS,
    Platform,
    Python,
    cuda_tag,
    parse_python,
)
from wheelmatrix.errors import MatrixError
from wheelmatrix.index_client import Index, parse_wheels
from wheelmatrix.releases import Release, Releases, format_releases, read_lines, read_releases
from wheelmatrix.settings import Defaults

_PLATFORM_TAGS = {
    LINUX: r"(many)?linux.*_x86_64",
    WINDOWS: r"win_amd64",
    LINUX_AARCH64: r"(many)?linux.*_aarch64",
}


def refresh(table: Path, index: Index, defaults: Defaults, write: bool) -> list[str]:
    """Return the rows that go (-) and come (+). The table changes only if every page was read."""
    old = read_releases(table) if table.exists() else {}
    new = {release: row for release, row in old.items() if release.cuda not in defaults.cudas}
    for cuda in defaults.cudas:
        new |= _read_line(index, cuda, defaults.min_python)

    changes = []
    for release in sorted(old.keys() | new.keys()):
        for sign, rows in (("-", old), ("+", new)):
            if release in rows and old.get(release) != new.get(release):
                changes.append(f"{sign} {format_releases({release: rows[release]})[1]}")
    if changes and write:
        comments = [line for line in read_lines(table) if line.startswith("#")] if old else []
        _replace(table, comments + format_releases(new))
    return changes


def _read_line(index: Index, cuda: Version, min_python: Version) -> Releases:
    page = f"{cuda_tag(cuda)}/torch/"
    wheels = [
        wheel
        for wheel in parse_wheels(index.page(page).links)
        if wheel.name == "torch" and wheel.version.public == wheel.version.base_version
    ]
    labelled = {wheel.version.public for wheel in wheels if wheel.version.local == cuda_tag(cuda)}
    found: defaultdict[str, defaultdict[Platform, set[Python]]] = defaultdict(
        lambda: defaultdict(set)
    )
    for wheel in wheels:
        for tag in wheel.tags:
            platform, python = _platform(tag), _python(tag)
            # Older Arm builds have no +cuXXX. Neither have the CPU builds of much older releases,
            # which the same page lists, so such a wheel counts only beside labelled ones.
            is_bare_arm = platform == LINUX_AARCH64 and not wheel.version.local
            is_ours = wheel.version.local == cuda_tag(cuda) or (
                is_bare_arm and wheel.version.public in labelled
            )
            if is_ours and platform and python and python >= min_python:
                found[wheel.version.public][platform].add(python)
    if not found:
        raise MatrixError(f"{index.url}{page} lists no torch wheel for CUDA {cuda}")
    return {
        Release(cuda, Version(torch)): {
            platform: frozenset(row[platform]) for platform in PLATFORMS
        }
        for torch, row in found.items()
    }


def _platform(tag: Tag) -> Platform | None:
    return next(
        (p for p, pattern in _PLATFORM_TAGS.items() if re.fullmatch(pattern, tag.platform)), None
    )


def _python(tag: Tag) -> Python | None:
    """None unless it is ordinary CPython: cp313t is another ABI."""
    is_ordinary = re.fullmatch(r"cp3\d\d?", tag.abi) and tag.interpreter == tag.abi
    return parse_python(tag.abi) if is_ordinary else None


def _replace(path: Path, lines: list[str]) -> None:
    path = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            (draft := Path(scratch, path.name)).write_text("\n".join(lines) + "\n", "utf-8")
            os.replace(draft, path)
    except OSError as error:
        raise MatrixError(f"cannot write {path}: {error.strerror}") from None
