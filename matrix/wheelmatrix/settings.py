"""The inputs that all packages share, and the rows of the grid that follow from them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmatrix.arch import ArchList, parse_arch
from wheelmatrix.axes import (
    DATA,
    LINUX,
    WINDOWS,
    Platform,
    Python,
    minor,
    parse_cuda,
    parse_platform,
    parse_python,
)
from wheelmatrix.errors import MatrixError
from wheelmatrix.fields import Field, read_yaml
from wheelmatrix.policy import ArchPolicy, read_policy
from wheelmatrix.releases import BUILDS_FILE, Builds, Release, Releases, read_builds, read_releases

DEFAULTS_FILE = "_defaults.yml"
POLICY_FILE = "arch_policy.yml"
RELEASES_FILE = "torch_releases.tsv"
ARCH_LIST_VARIABLE = "WHEELMATRIX_ARCH_LIST"

# A torch index is one of these, a URL with pages like cu130/torch/, or a folder of wheels.
PYTORCH, PYPI = "pytorch", "pypi"


@dataclass(frozen=True)
class Defaults:
    cudas: tuple[Version, ...]
    min_python: Python
    platforms: tuple[Platform, ...]
    torch_index: str


@dataclass(frozen=True)
class Settings:
    defaults: Defaults
    policy: ArchPolicy
    releases: Releases
    builds: Builds
    torch_index: str
    # By a package's canonical name: what replaces all of its arch lists, for a quick build.
    trial_arch_lists: Mapping[str, ArchList] = field(default_factory=dict)

    @cached_property
    def rows(self) -> dict[Release, tuple[Python, ...]]:
        """For each CUDA line and torch minor: the newest patch shipped for x86, and its Pythons."""
        newest = {}
        for release, shipped in sorted(self.releases.items()):
            x86 = shipped[LINUX] | shipped[WINDOWS]
            pythons = tuple(sorted(python for python in x86 if python >= self.defaults.min_python))
            if pythons and release.cuda in self.defaults.cudas:
                newest[release.cuda, minor(release.torch)] = release, pythons
        return dict(newest.values())

    @cached_property
    def pythons(self) -> tuple[Python, ...]:
        return tuple(sorted({python for pythons in self.rows.values() for python in pythons}))


def locate(name: str, packages: Path | None) -> Path:
    """The packages folder's own copy of an input file, or else the built-in one."""
    if packages and (packages / name).exists():
        return packages / name
    return (DATA / name).resolve()


def read_defaults(packages: Path | None) -> Defaults:
    """The built-in ones, but for the keys that the packages folder's file has."""
    keys = "cuda", "min_python", "platforms", "torch_index"
    fields: dict[str, Field] = {}
    for folder in (None, packages):
        fields |= read_yaml(locate(DEFAULTS_FILE, folder), may_be_empty=True).record(optional=keys)
    return Defaults(
        cudas=tuple(sorted(fields["cuda"].values(parse_cuda))),
        min_python=fields["min_python"].value(parse_python),
        platforms=fields["platforms"].values(parse_platform),
        torch_index=fields["torch_index"].text(),
    )


def _read_trial_arch_lists(text: str) -> dict[str, ArchList]:
    lists: dict[str, ArchList] = {}
    for entry in text.split():
        name, _, arches = entry.partition("=")
        try:
            lists[canonicalize_name(name)] = tuple(map(parse_arch, arches.split(",")))
        except ValueError as error:
            raise MatrixError(
                f"{ARCH_LIST_VARIABLE} has {entry!r}, but takes NAME=8.0,9.0: {error}"
            ) from None
    return lists


def read_settings(packages: Path | None = None, torch_index: str | None = None) -> Settings:
    defaults = read_defaults(packages)
    index = torch_index or os.environ.get("WHEELMATRIX_TORCH_INDEX") or defaults.torch_index
    if index.lower() in (PYTORCH, PYPI):
        index = index.lower()
    elif "://" not in index and not (os.path.isabs(index) and os.path.isdir(index)):
        raise MatrixError(
            f"the torch index is {index!r}; use {PYTORCH}, {PYPI}, a URL or a folder's full path"
        )
    return Settings(
        defaults,
        read_policy(locate(POLICY_FILE, packages)),
        read_releases(locate(RELEASES_FILE, packages)),
        read_builds(locate(BUILDS_FILE, packages)),
        index,
        _read_trial_arch_lists(os.environ.get(ARCH_LIST_VARIABLE, "")),
    )
