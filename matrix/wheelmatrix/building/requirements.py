"""Downloads the wheels that a build installs, so that it needs no network."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from packaging.markers import default_environment
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelmatrix.axes import WINDOWS, Platform, Python, minor
from wheelmatrix.building import tools
from wheelmatrix.flags import APART, nvidia_requirement
from wheelmatrix.grid import Wheel
from wheelmatrix.recipe import Recipe
from wheelmatrix.sources.metadata import requirements_of
from wheelmatrix.toolchain import pinned
from wheelmatrix.torch_wheel import TorchWheel
from wheelmatrix.verify.dist_info import headers

# What builds a wheel that serves every Python.
_ANY_PYTHON = Python(12)
# They are large, and torch imports without them.
_NEEDLESS = ("triton", "pytorch-triton", "cuda-bindings")
_NVIDIAS = ("nvidia-", "cuda-toolkit")


def python_of(wheel: Wheel) -> Python:
    return wheel.python or _ANY_PYTHON


def _for_machine(wanted: Sequence[Requirement], platform: Platform, python: Python) -> list[str]:
    """Those that apply there, without their markers."""
    is_windows = platform == WINDOWS
    machine = {
        **{name: str(value) for name, value in default_environment().items()},
        "extra": "",
        "os_name": "nt" if is_windows else "posix",
        "platform_machine": "AMD64" if is_windows else platform.bazel_name.partition("_")[2],
        "platform_system": "Windows" if is_windows else "Linux",
        "python_full_version": f"{minor(python)}.0",
        "python_version": str(minor(python)),
        "sys_platform": "win32" if is_windows else "linux",
    }
    applying = (each for each in wanted if not each.marker or each.marker.evaluate(machine))
    return [str(each).partition(";")[0].strip() for each in applying]


def build_requirements(wheel: Wheel, recipe: Recipe, is_own_build: bool) -> list[str]:
    """Those that come from PyPI."""
    own = [r for r in recipe.build_requires if canonicalize_name(r.name) not in recipe.siblings]
    wanted = _for_machine(own, wheel.platform, python_of(wheel))
    added = pinned("BUILD_TOOLS") if is_own_build else []
    if wheel.cuda and not is_own_build:
        used = {library for extension in recipe.extensions for library in extension.libraries}
        added = [nvidia_requirement(library, wheel.cuda) for library in APART if library in used]
    names = {canonicalize_name(Requirement(text).name) for text in wanted}
    return wanted + [text for text in added if Requirement(text).name not in names]


def download_build_requirements(wanted: Sequence[str], python: Path, folder: Path) -> None:
    tools.download(wanted, f"--dest={folder}", python=python)
    for needless in ("torch", *_NEEDLESS):  # The build has the cell's own.
        for path in folder.glob(f"{needless.replace('-', '_')}-*.whl"):
            path.unlink()


def _needs_of(torch: TorchWheel, platform: Platform, python: Python, nvidias: bool) -> list[str]:
    with torch.open() as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        needs = requirements_of(headers(archive.read(name)))
    kept = [
        each
        for each in needs
        if each.name.startswith(_NVIDIAS) == nvidias and each.name not in _NEEDLESS
    ]
    return _for_machine(kept, platform, python)


def download_nvidias(torch: TorchWheel, platform: Platform, folder: Path) -> None:
    """The libraries that torch loads. They are the same for every Python."""
    if wanted := _needs_of(torch, platform, _ANY_PYTHON, nvidias=True):
        tools.download_for(platform, _ANY_PYTHON, wanted, f"--dest={folder}")


def download_torch(torch: TorchWheel, platform: Platform, version: Python, folder: Path) -> None:
    """With the rest of what it requires."""
    with torch.whole() as local:
        shutil.copyfile(local.location, folder / local.filename)
        wanted = _needs_of(local, platform, version, nvidias=False)
    python = tools.interpreter(tools.python(platform, version))
    tools.download(wanted, f"--dest={folder}", python=python)
