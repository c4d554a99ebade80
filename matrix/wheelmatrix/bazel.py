"""What the module extension and its repository rules run. Each command prints JSON.

plan PACKAGES                                     the wheels, for wheel_matrix()
source PACKAGES NAME FOLDER                       lays out the package in PACKAGES/NAME
pack PACKAGES FOLDER                              zips what `source` laid out for the wheel
torch PACKAGES PLATFORM CUDA TORCH FOLDER         unpacks torch's headers
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from wheelmatrix.axes import PLATFORMS, minor, parse_cuda
from wheelmatrix.errors import MatrixError
from wheelmatrix.flags import for_platform, soname
from wheelmatrix.grid import Status, Wheel, expand, wheels_to_build
from wheelmatrix.package import read_package, read_packages
from wheelmatrix.recipe import Extension
from wheelmatrix.settings import ARCH_LIST_VARIABLE, PYPI, read_settings
from wheelmatrix.sources.layout import lay_out, pack
from wheelmatrix.stable_abi import python_define, torch_define
from wheelmatrix.torch_sdk import unpack_sdk
from wheelmatrix.torch_wheel import find_torch


def _describe(wheel: Wheel) -> dict[str, object]:
    torch = wheel.torch or wheel.oldest_torch
    requirement = "torch=={}.*" if wheel.torch else "torch>={}"
    return {
        "abi_tag": wheel.abi_tag,
        "arch_list": list(map(str, wheel.arch_list)),
        "cuda": wheel.cuda and str(wheel.cuda),
        "distribution": wheel.distribution,
        "filename": wheel.filename,
        "folder": wheel.package.path.parent.name,
        "platform": wheel.platform.bazel_name,
        "platform_tag": wheel.platform.wheel_tag,
        "python": wheel.python and str(wheel.python),
        "python_tag": wheel.python_tag,
        "target": wheel.target,
        "torch": torch and str(torch),
        "torch_requirement": torch and requirement.format(minor(torch)),
        "version": str(wheel.version),
    }


def _describe_extension(extension: Extension, wheel: Wheel) -> dict[str, object]:
    needed = []
    defines = list(extension.defines)
    if wheel.is_abi3 and wheel.python:
        defines = [d for d in defines if not d.startswith("Py_LIMITED_API")]
        defines.append(python_define(wheel.python))
    if wheel.oldest_torch:
        defines = [d for d in defines if not d.startswith("TORCH_TARGET_VERSION")]
        defines.append(torch_define(wheel.oldest_torch))
    if wheel.torch or wheel.oldest_torch:
        needed += ["libc10.so", "libtorch.so", "libtorch_cpu.so"]
        # Its interface changes with each Python and each torch.
        needed += ["libtorch_python.so"] if wheel.torch and not wheel.is_abi3 else []
        needed += ["libc10_cuda.so", "libtorch_cuda.so"] if extension.cuda else []
    if extension.cuda and wheel.cuda:
        needed.append(f"libcudart.so.{wheel.cuda.major}")
        needed += [soname(library, wheel.cuda) for library in extension.libraries]
    flags = {
        key: for_platform(getattr(extension, key), wheel.platform)
        for key in ("cxx_flags", "nvcc_flags", "link_flags")
    }
    return {**asdict(extension), **flags, "defines": defines, "needed": needed}


def _build_of(wheel: Wheel) -> str:
    """Wheels that differ only in their Python share their objects, unless one is for abi3."""
    return f"{wheel.target}_objects" if wheel.is_abi3 else replace(wheel, python=None).target


def _plan(folder: Path) -> object:
    settings = read_settings(folder)
    wheels, builds, local_files, skipped = [], {}, {}, defaultdict(list)
    for package in read_packages(folder, settings):
        cells, recipe = expand(package, settings), package.recipe
        for wheel in (to_build := wheels_to_build(cells)):
            # The same in all of a package's wheels, since installers assume so.
            floor = min(cell.python for cell in cells if cell.wheel)
            build = _build_of(wheel) if recipe else None
            wheels.append({**_describe(wheel), "min_python": str(minor(floor)), "build": build})
            if recipe and build not in builds:
                served = (w for w in to_build if _build_of(w) == build)
                builds[build] = {
                    "extensions": [_describe_extension(each, wheel) for each in recipe.extensions],
                    "nvcc_memory_gb": recipe.nvcc_memory_gb,
                    "pythons": list(map(str, sorted(w.python for w in served if w.python))),
                }
        if recipe:
            paths = [package.path, *recipe.patches, *filter(None, [recipe.overlay])]
            if recipe.source.kind == "folder":
                paths.append((package.path.parent / recipe.source.location).resolve())
            local_files[package.path.parent.name] = list(map(str, paths))
        left_out = Counter((c.platform, c.reason) for c in cells if c.status is Status.UNBUILDABLE)
        for (platform, reason), count in left_out.items():
            skipped[platform.bazel_name].append(f"{count} cells of {package.name}, since {reason}")
        if canonicalize_name(package.name) in settings.trial_arch_lists:
            for platform in package.platforms:
                note = f"the usual sms of {package.name}, since {ARCH_LIST_VARIABLE} is set"
                skipped[platform.bazel_name].append(note)
    return {"wheels": wheels, "builds": builds, "local_files": local_files, "unbuildable": skipped}


def _source(packages: Path, name: str, folder: str) -> None:
    package = read_package(packages / name / "package.yml", read_settings(packages))
    if package.recipe:
        lay_out(package, package.recipe, Path(folder))


def _torch(packages: Path, bazel_name: str, cuda: str, torch: str, folder: str) -> object:
    platform = next(platform for platform in PLATFORMS if platform.bazel_name == bazel_name)
    index = read_settings(packages).torch_index
    wheel = find_torch(index, platform, parse_cuda(cuda), SpecifierSet(f"=={torch}"))
    # PyPI has no labels like +cu130, so a mirror cannot escape the built-in hash by adding one.
    version = torch if index == PYPI else parse_wheel_filename(wheel.filename)[1]
    return unpack_sdk(wheel, f"{version} {cuda} {platform}", packages, Path(folder))


def main(command: str, packages: str, *arguments: str) -> None:
    commands: dict[str, Callable[..., object]] = {
        "plan": _plan,
        "source": _source,
        "pack": lambda _, folder: pack(Path(folder)),
        "torch": _torch,
    }
    try:
        print(json.dumps(commands[command](Path(packages), *arguments)))
    except MatrixError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
