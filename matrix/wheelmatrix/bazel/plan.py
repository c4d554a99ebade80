"""The wheels of a packages folder, as the data that wheel_matrix() declares targets from."""

import hashlib
import json
import os
from collections import Counter, defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmatrix.axes import LINUX, minor
from wheelmatrix.building.job import job_for
from wheelmatrix.building.requirements import build_requirements, python_of
from wheelmatrix.flags import APART, for_platform, search_paths, soname
from wheelmatrix.grid import Cell, Status, Wheel, expand, wheels_to_build
from wheelmatrix.package import Package, read_packages
from wheelmatrix.recipe import Recipe
from wheelmatrix.recipe.extension import SITE, Extension
from wheelmatrix.settings import ARCH_LIST_VARIABLE, PYPI, Settings, read_settings
from wheelmatrix.stable_abi import python_define, torch_define

# Only guesses at how torch was built. An object is shared only if they turn out right.
_FIRST_WITH_CXX20 = Version("2.12")
_FIRST_WITH_NEW_ABI = Version("2.7")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:8]


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _describe(wheel: Wheel) -> dict[str, object]:
    return {
        "abi_tag": wheel.abi_tag,
        "arch_list": list(map(str, wheel.arch_list)),
        "cuda": _text(wheel.cuda),
        "description": wheel.description,
        "distribution": wheel.distribution,
        "filename": wheel.filename,
        "folder": wheel.package.path.parent.name,
        "platform": wheel.platform.bazel_name,
        "platform_tag": wheel.platform.wheel_tag,
        "python": _text(wheel.python),
        "python_tag": wheel.python_tag,
        "requirements": wheel.requirements,
        "target": wheel.target,
        "torch": _text(wheel.built_torch),
        "torch_requirement": wheel.requirements[0] if wheel.built_torch else None,
        "version": str(wheel.version),
    }


def _describe_extension(extension: Extension, wheel: Wheel, settings: Settings) -> dict[str, Any]:
    needed = []
    defines = list(extension.defines)
    if wheel.is_abi3 and wheel.python:
        defines = [d for d in defines if not d.startswith("Py_LIMITED_API")]
        defines.append(python_define(wheel.python))
    if wheel.oldest_torch:
        defines = [d for d in defines if not d.startswith("TORCH_TARGET_VERSION")]
        defines.append(torch_define(wheel.oldest_torch))
    if wheel.built_torch:
        needed += ["libc10.so", "libtorch.so", "libtorch_cpu.so"]
        # Its interface changes with each Python and each torch.
        needed += ["libtorch_python.so"] if wheel.torch and not wheel.is_abi3 else []
        needed += ["libc10_cuda.so", "libtorch_cuda.so"] if extension.cuda else []
    if extension.cuda and wheel.cuda:
        needed += [soname(library, wheel.cuda) for library in ("cudart", *extension.libraries)]
    compilable = settings.policy.compilable.get(wheel.cuda, ()) if wheel.cuda else ()
    apart = [f"{SITE}/nvidia/{name}/include" for name in extension.libraries if name in APART]
    return {
        **asdict(extension),
        **{
            key: for_platform(getattr(extension, key), wheel.platform)
            for key in ("cxx_flags", "nvcc_flags", "link_flags")
        },
        "arch_list": list(map(str, extension.arches(wheel.arch_list, compilable))),
        "defines": defines,
        "include_dirs": [*extension.include_dirs, *apart],
        "needed": needed,
        "search_paths": search_paths(extension.name.count("."), needed, wheel.cuda),
    }


def _build_of(wheel: Wheel) -> str:
    """Wheels that differ only in their Python share their objects, unless one is for abi3."""
    return f"{wheel.target}_objects" if wheel.is_abi3 else replace(wheel, python=None).target


class _Plan:
    def __init__(self, folder: Path, label: str) -> None:
        self._folder, self._label, self._settings = folder, label, read_settings(folder)
        self._wheels: list[dict[str, object]] = []
        self._builds: dict[str, dict[str, Any]] = {}
        # By name: the command of __main__.py that fills it, and that command's arguments.
        self._repositories: dict[str, dict[str, object]] = {}
        self._skipped: defaultdict[str, list[str]] = defaultdict(list)

    def _repository(self, name: str, command: str, *arguments: object, **rest: object) -> str:
        entry = {"arguments": [str(each or "") for each in arguments], "command": command, **rest}
        self._repositories.setdefault(name, entry)
        return name

    def _source(self, wheel: Wheel, recipe: Recipe) -> str:
        """Cells share one unless an `if` gives them other files."""
        package = wheel.package
        paths = [package.path, *recipe.patches, *filter(None, [recipe.overlay])]
        if recipe.source.kind == "folder":
            paths.append((package.path.parent / recipe.source.location).resolve())
        lists = "patches", "leave_out", "scripts", "headers", "licenses", "dependencies", "siblings"
        own, whole = ([getattr(each, key) for key in lists] for each in (recipe, package.recipe))
        variant = "" if own == whole else "_" + _digest(repr(own).replace(str(self._folder), ""))
        cell = wheel.platform.name, wheel.cuda, wheel.built_torch
        name = f"source_{wheel.distribution}{variant}"
        folder = package.path.parent.name
        return self._repository(name, "source", folder, *cell, local_files=list(map(str, paths)))

    def _torch(self, wheel: Wheel, command: str, *more: object) -> str:
        cell = wheel.platform, wheel.cuda, wheel.built_torch
        name = f"{command}_{wheel.built_torch}_cuda_{wheel.cuda}_{wheel.platform.bazel_name}"
        return self._repository("_".join([name, *map(str, more)]), command, *cell, *more)

    def _fetched(self, command: str, *arguments: object) -> str:
        return self._repository(f"{command}_{_digest(arguments)}", command, *arguments)

    def _requirements(self, wheel: Wheel, recipe: Recipe) -> list[str]:
        wanted = build_requirements(wheel, recipe, wheel.is_own_build)
        command = "requirements" if wheel.is_own_build else "headers"
        names = (
            [self._fetched(command, wheel.platform, python_of(wheel), *wanted)] if wanted else []
        )
        if recipe.conda_requires:
            names.append(self._fetched("conda", wheel.platform, *recipe.conda_requires))
        return names

    def _repeat(self, wheel: Wheel) -> str:
        words = [f"./bazelw build {self._label}:{wheel.target}"]
        words += [f"--platforms=@pterun//platforms:{wheel.platform.bazel_name}"] * (
            wheel.platform != LINUX
        )
        if os.environ.get("WHEELMATRIX_TORCH_INDEX") == PYPI:
            words.append(f"--repo_env=WHEELMATRIX_TORCH_INDEX={PYPI}")
        if arches := self._settings.trial_arch_lists.get(canonicalize_name(wheel.package.name)):
            listed = ",".join(map(str, arches))
            words.append(f"--repo_env={ARCH_LIST_VARIABLE}={wheel.package.name}={listed}")
        return " ".join(words)

    def _own_build(self, wheel: Wheel, recipe: Recipe) -> dict[str, object]:
        python = python_of(wheel)
        names = [self._source(wheel, recipe), self._fetched("python", python), self._fetched("gcc")]
        names += [self._fetched("toolkit", wheel.cuda)] if wheel.cuda else []
        if wheel.built_torch:
            names += [self._torch(wheel, "nvidia"), self._torch(wheel, "whole_torch", python)]
        return {
            "job": asdict(job_for(wheel, recipe, self._repeat(wheel))),
            "repositories": [*names, *self._requirements(wheel, recipe)],
            "siblings": [sibling.target for sibling in wheel.build_siblings],
        }

    def _fast_build(self, wheels: list[Wheel], recipe: Recipe) -> dict[str, Any]:
        wheel = min(wheels, key=python_of)
        extensions = [_describe_extension(e, wheel, self._settings) for e in recipe.extensions]
        # Other build requirements are only for the workers.
        has_site = any(name.startswith(SITE) for e in extensions for name in e["include_dirs"])
        fetched = self._requirements(wheel, recipe) if has_site else []
        siblings = [sibling.target for sibling in wheel.build_siblings]
        site = {"repositories": fetched, "siblings": siblings}
        build: dict[str, Any] = {
            "cuda": _text(wheel.cuda),
            "extensions": extensions,
            "nvcc_memory_gb": recipe.nvcc_memory_gb,
            "platform": wheel.platform.bazel_name,
            "pythons": list(map(str, sorted(map(python_of, wheels)))),
            "site": {**site, "name": f"site_{_digest(site)}"} if has_site else None,
            "source": self._source(wheel, recipe),
        }
        if wheel.torch:
            is_old = wheel.torch < _FIRST_WITH_NEW_ABI and wheel.platform == LINUX
            build["guess"] = {
                "flags": [
                    f"-D_GLIBCXX_USE_CXX11_ABI={not is_old:d}",
                    "-DTORCH_API_INCLUDE_EXTENSION_H",
                ],
                "standard": "c++20" if wheel.torch >= _FIRST_WITH_CXX20 else "c++17",
            }
            build["any_torch"] = f"{wheel.distribution}_any_torch_{_digest(build)}"
        return build | {"torch": self._torch(wheel, "torch") if wheel.built_torch else None}

    def _note_what_is_left_out(self, package: Package, cells: list[Cell]) -> None:
        def reason(cell: Cell) -> str | None:
            if cell.status is Status.BUILD and cell.wheel and cell.wheel.worker:
                return f"they need a {cell.wheel.worker} worker"
            return cell.reason if cell.status is Status.UNBUILDABLE else None

        for (platform, why), count in Counter((c.platform, reason(c)) for c in cells).items():
            if why:
                self._skipped[platform.bazel_name].append(
                    f"{count} cells of {package.name}, since {why}"
                )
        if canonicalize_name(package.name) in self._settings.trial_arch_lists:
            for platform in package.platforms:
                note = f"the usual sms of {package.name}, since {ARCH_LIST_VARIABLE} is set"
                self._skipped[platform.bazel_name].append(note)

    def _add(self, package: Package) -> None:
        cells = expand(package, self._settings)
        to_build = [wheel for wheel in wheels_to_build(cells) if not wheel.worker]
        # The same in all of a package's wheels, since installers assume so.
        floor = min((cell.python for cell in cells if cell.wheel), default=None)
        by_build = defaultdict(list)
        for wheel in to_build:
            entry = {**_describe(wheel), "min_python": floor and str(minor(floor))}
            entry |= {"build": None, "own_build": None, "repeat": self._repeat(wheel)}
            if (recipe := wheel.recipe) and wheel.is_own_build:
                entry["own_build"] = self._own_build(wheel, recipe)
            elif recipe:
                entry["build"] = _build_of(wheel)
                by_build[_build_of(wheel)].append(wheel)
            self._wheels.append(entry)
        for name, wheels in by_build.items():
            if recipe := wheels[0].recipe:
                self._builds[name] = self._fast_build(wheels, recipe)
        self._note_what_is_left_out(package, cells)

    def make(self) -> object:
        for package in read_packages(self._folder, self._settings):
            self._add(package)
        sharers = Counter(build.get("any_torch") for build in self._builds.values())
        for build in self._builds.values():
            if sharers[build.get("any_torch")] < 2:
                build["any_torch"] = None
        return {
            "builds": self._builds,
            "repositories": self._repositories,
            "unbuildable": self._skipped,
            "wheels": self._wheels,
        }


def plan(folder: Path, label: str = "//wheels") -> object:
    """`label` is that of the folder's Bazel package."""
    return _Plan(folder, label).make()
