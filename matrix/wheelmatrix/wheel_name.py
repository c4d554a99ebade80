"""What a wheel's file name says, and the cells that it therefore serves."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging import tags
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from wheelmatrix.axes import LINUX, LINUX_AARCH64, PLATFORMS, WINDOWS, Platform, Python, minor
from wheelmatrix.errors import MatrixError
from wheelmatrix.grid import Cell, expand
from wheelmatrix.package import Package
from wheelmatrix.settings import Settings


def platform_of(tag: str) -> Platform | None:
    """The grid's platform that a tag is for, whichever glibc it asks of it."""
    if match := re.fullmatch(r"(?:many)?linux\w*_(x86_64|aarch64)", tag):
        return LINUX if match[1] == "x86_64" else LINUX_AARCH64
    return WINDOWS if tag == WINDOWS.wheel_tag else None


@dataclass(frozen=True)
class WheelName:
    filename: str
    project: str  # Normalized.
    version: Version
    build: object
    tags: frozenset[tags.Tag]

    @classmethod
    def parse(cls, filename: str) -> "WheelName":
        try:
            if not re.fullmatch(r"[\w.+!-]+", filename, re.ASCII):
                raise ValueError("it has a character that no wheel's name has")
            return cls(filename, *parse_wheel_filename(filename))
        except ValueError as error:
            raise MatrixError(f"{filename!r} is not the name of a wheel: {error}") from None

    @cached_property
    def platform_tags(self) -> list[str]:
        return sorted({tag.platform for tag in self.tags})

    @cached_property
    def cuda(self) -> Version | None:
        match = re.search(r"cu(\d\d)(\d)(?!\d)", self.version.local or "")
        return Version(f"{match[1]}.{match[2]}") if match else None

    @cached_property
    def torch(self) -> Version | None:
        match = re.search(r"(?:torch|pt)(\d)\.?(\d\d?)", self.version.local or "")
        return Version(f"{match[1]}.{match[2]}") if match else None

    def runs_on(self, platform: Platform, python: Python) -> bool:
        own = [tag for tag in self.platform_tags if platform_of(tag) == platform] or ["none"]
        return not self.tags.isdisjoint(python.tags(own))

    def is_for(self, cell: Cell) -> bool:
        """Whether it is the build that the cell needs, for whichever Python."""
        wheel = cell.wheel
        return (
            wheel is not None
            and (wheel.cuda, wheel.torch and minor(wheel.torch)) == (self.cuda, self.torch)
            and any(tag == "any" or platform_of(tag) == cell.platform for tag in self.platform_tags)
        )

    def package_among(self, packages: Iterable[Package]) -> Package | None:
        return next((p for p in packages if canonicalize_name(p.name) == self.project), None)

    def grid(self, package: Package | None, settings: Settings) -> list[Cell]:
        """The package's cells; without one, those of a package that takes every default."""
        implied = Package(
            path=Path(),
            name=self.project,
            version=Version(self.version.public),
            has_cuda=self.cuda is not None,
            links_torch=self.torch is not None,
            links_python=False,
            platforms=PLATFORMS,
        )
        return expand(package or implied, settings)


def find_wheels(paths: Sequence[Path]) -> list[Path]:
    """The files among them, and the wheels in the folders."""
    wheels = []
    for path in paths:
        found = sorted(path.glob("*.whl")) if path.is_dir() else [path]
        if not found:
            raise MatrixError(f"there are no wheels in {path}")
        wheels += found
    return wheels
