"""Finds a cell's wheel of torch, and reads files from it without downloading the rest."""

import contextlib
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelmatrix.axes import Platform, Python, cuda_tag
from wheelmatrix.errors import MatrixError
from wheelmatrix.index_client import Index, parse_wheels, pypi
from wheelmatrix.remote_file import open_remote
from wheelmatrix.settings import PYPI, PYTORCH
from wheelmatrix.toolchain import toolchain
from wheelmatrix.wheel_name import platform_of


@dataclass(frozen=True)
class TorchWheel:
    filename: str
    location: str
    cuda: Version | None
    # None for a file of this machine.
    index: Index | None

    @property
    def listed_sha256(self) -> str | None:
        listed = re.search("#sha256=([0-9a-fA-F]{64})$", self.location)
        return listed[1].lower() if listed else None

    @contextlib.contextmanager
    def whole(self) -> Iterator["TorchWheel"]:
        """The wheel as a file of this machine. A download must have its listed hash, if any."""
        if not self.index:
            yield self
            return
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, Path(self.filename).name)).open("wb") as file:
                digest = self.index.download(self.location, file, self.listed_sha256).sha256
            if self.listed_sha256 not in (None, digest):
                raise MatrixError(
                    f"the sha256 of {self.filename} is {digest},"
                    f" but its index lists {self.listed_sha256}"
                )
            yield replace(self, location=str(path), index=None)

    @contextlib.contextmanager
    def open(self) -> Iterator[zipfile.ZipFile]:
        try:
            file: str | IO[bytes] = self.location
            if self.index:
                file = open_remote(self.index, self.location)
            with zipfile.ZipFile(file) as archive:
                # Not every file's name says which CUDA it is for.
                says = re.search(rb"^cuda\b.*= '(.*)'", archive.read("torch/version.py"), re.M)
                if self.cuda and (found := says[1].decode() if says else None) != str(self.cuda):
                    built = f"CUDA {found}" if found else "the CPU"
                    raise MatrixError(f"{self.filename} is built for {built}, not CUDA {self.cuda}")
                yield archive
        except (OSError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise MatrixError(f"cannot read {self.filename}: {error}") from None


def find_torch(
    setting: str,
    platform: Platform,
    cuda: Version | None,
    versions: SpecifierSet,
    python: Python | None = None,
) -> TorchWheel:
    """The newest that fits. Those of all Pythons have the same headers and symbols.

    With no CUDA line, it is whichever build a plain `pip install` would get.
    """
    index = None
    if setting.startswith("/"):
        links = {path.name: str(path) for path in Path(setting).glob("*.whl")}
    elif setting == PYPI or (setting == PYTORCH and not cuda):
        links = (index := pypi()).page("torch/").links
    else:
        index = Index(toolchain().pytorch_index if setting == PYTORCH else setting)
        links = index.page(f"{cuda_tag(cuda)}/torch/" if cuda else "torch/").links
    fitting = [
        wheel
        for wheel in parse_wheels(links)
        if wheel.name == "torch"
        and versions.contains(wheel.version, prereleases=False)
        and (not cuda or wheel.version.local in (None, cuda_tag(cuda)))
        and any(
            platform_of(tag.platform) == platform
            and (tag.abi == python.abi if python else tag.abi[-1] != "t")
            for tag in wheel.tags
        )
    ]
    if not fitting:
        line = f" on CUDA {cuda}" if cuda else ""
        place = index.url if index else setting
        raise MatrixError(f"{place} has no torch{versions}{line} for {platform}")
    name = max(fitting, key=lambda wheel: (wheel.version, wheel.filename)).filename
    return TorchWheel(name, links[name], cuda, index)
