"""Gets the files of an ExecuTorch release. None of its code is run."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from wheelmatrix.axes import LINUX
from wheelmatrix.settings import PYPI
from wheelmatrix.torch_wheel import find_torch

_ATEN_DECLARATIONS = "torchgen/packaged/ATen/native/native_functions.yaml"
# Every release has a wheel for one of these, and all of its wheels hold the same operators.
_PYTHONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]


class ReleaseError(Exception):
    pass


def _download(version: str, folder: Path) -> Path:
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    command += ["--disable-pip-version-check", f"--dest={folder}", f"executorch=={version}"]
    complaints = []
    for python in _PYTHONS:
        result = subprocess.run(
            [*command, f"--python-version={python}"], capture_output=True, text=True
        )
        if result.returncode == 0:
            return next(folder.glob("*.whl"))
        complaints.append(result.stderr.strip())
    raise ReleaseError(f"cannot download executorch {version}:\n{complaints[0]}")


def unpacked(source: str, start: Path, scratch: Path) -> Path:
    """The folder that holds `executorch/`. A source that is a path is taken from `start`."""
    path = start / source
    if not path.exists():
        if not re.fullmatch(r"\d[\w.+]*", source):
            raise ReleaseError(f"{source} is neither a version nor a wheel or folder")
        path = _download(source, scratch)
    if path.is_file():
        try:
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(path := scratch / "unpacked")
        except zipfile.BadZipFile:
            raise ReleaseError(f"{source} is not a wheel") from None
    if not (path / "executorch" / "schema" / "program.fbs").exists():
        raise ReleaseError(f"{source} does not hold executorch/schema/program.fbs")
    return path


def _torch_versions(root: Path) -> SpecifierSet:
    for metadata in root.glob("executorch-*.dist-info/METADATA"):
        for text in re.findall(r"^Requires-Dist: (.*)", metadata.read_text("utf-8"), re.M):
            if (requirement := Requirement(text)).name == "torch":
                return requirement.specifier
    return SpecifierSet()


def aten_declarations(root: Path) -> str:
    """Of the torch beside the release, or else of the newest that the release accepts."""
    if (root / _ATEN_DECLARATIONS).exists():
        return (root / _ATEN_DECLARATIONS).read_text("utf-8")
    with find_torch(PYPI, LINUX, None, _torch_versions(root)).open() as wheel:
        return wheel.read(_ATEN_DECLARATIONS).decode()
