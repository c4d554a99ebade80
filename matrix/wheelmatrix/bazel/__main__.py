"""python -m wheelmatrix.bazel COMMAND PACKAGES ARGUMENT...: prints JSON.

`plan` gives the data for wheel_matrix(). Each other command fills the folder of a repository, which
is its first argument, and the plan has the rest.
"""

import json
import shutil
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelmatrix.axes import LINUX, parse_cuda, parse_platform, parse_python
from wheelmatrix.bazel.plan import plan
from wheelmatrix.building import requirements, tools
from wheelmatrix.conditions import Where
from wheelmatrix.errors import MatrixError
from wheelmatrix.package import read_package
from wheelmatrix.settings import read_settings
from wheelmatrix.sources.layout import lay_out, pack, prepare_for_own_build
from wheelmatrix.torch_sdk import check_headers, unpack_sdk
from wheelmatrix.torch_wheel import TorchWheel, find_torch


def _archive(tree: Path, out: Path) -> None:
    """One file keeps the modes, the links and the names that Bazel has no label for."""

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mtime = 315532800  # A zip file can hold no earlier one.
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        return None if member.name.endswith("/__pycache__") else member

    with tarfile.open(out, "w") as archive:
        for entry in sorted(tree.iterdir()):
            archive.add(entry, entry.name, filter=plain)


class _Repository:
    def __init__(self, packages: Path, folder: str) -> None:
        self._packages, self._folder = packages, Path(folder)

    def source(self, name: str, platform: str = "linux", cuda: str = "", torch: str = "") -> None:
        package = read_package(self._packages / name / "package.yml", read_settings(self._packages))
        versions = (Version(text) if text else None for text in (cuda, torch))
        recipe = package.recipe_for(Where(parse_platform(platform), *versions))
        if recipe and recipe.is_fast:
            lay_out(package, recipe, self._folder)
            pack(self._folder)
        elif recipe:
            prepare_for_own_build(package, recipe, source := self._folder / "source")
            _archive(source, self._folder / "source.tar")
            shutil.rmtree(source)

    def _find_torch(self, platform: str, cuda: str, torch: str, python: str = "") -> TorchWheel:
        cell = parse_platform(platform), parse_cuda(cuda), SpecifierSet(f"=={torch}")
        return find_torch(self._index, *cell, parse_python(python) if python else None)

    @property
    def _index(self) -> str:
        return read_settings(self._packages).torch_index

    def torch(self, platform: str, cuda: str, torch: str) -> object:
        wheel = self._find_torch(platform, cuda, torch)
        return unpack_sdk(
            wheel, parse_platform(platform), self._index, self._packages, self._folder
        )

    def whole_torch(self, platform: str, cuda: str, torch: str, python: str) -> None:
        wheel, machine = self._find_torch(platform, cuda, torch, python), parse_platform(platform)
        check_headers(wheel, machine, self._index, self._packages)
        requirements.download_torch(wheel, machine, parse_python(python), self._folder)

    def nvidia(self, platform: str, cuda: str, torch: str) -> None:
        wheel = self._find_torch(platform, cuda, torch)
        requirements.download_nvidias(wheel, parse_platform(platform), self._folder)

    def headers(self, platform: str, python: str, *wanted: str) -> None:
        options = "--no-deps", f"--dest={self._folder}"
        tools.download_for(parse_platform(platform), parse_python(python), wanted, *options)

    def requirements(self, platform: str, python: str, *wanted: str) -> None:
        prefix = tools.python(parse_platform(platform), parse_python(python))
        requirements.download_build_requirements(wanted, tools.interpreter(prefix), self._folder)

    def conda(self, platform: str, *specs: str) -> None:
        _archive(tools.from_conda(parse_platform(platform), specs), self._folder / "conda.tar")

    def python(self, version: str) -> None:
        _archive(tools.python(LINUX, parse_python(version)), self._folder / "python.tar")

    def gcc(self) -> None:
        _archive(tools.compiler(LINUX, None), self._folder / "gcc.tar")

    def toolkit(self, cuda: str) -> None:
        _archive(tools.toolkit(LINUX, parse_cuda(cuda)), self._folder / "toolkit.tar")


def main(command: str, packages: str, *arguments: str) -> None:
    try:
        if command == "plan":
            result = plan(Path(packages), *arguments)
        else:
            fill: Callable[..., object] = getattr(
                _Repository(Path(packages), arguments[0]), command
            )
            result = fill(*arguments[1:])
    except MatrixError as error:
        sys.exit(str(error))
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
