"""Installs a wheel into an empty folder, and imports it on a Python that sees nothing else."""

import re
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelmatrix.axes import PLATFORMS, WINDOWS, Platform, admits
from wheelmatrix.errors import MatrixError
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.dist_info import headers
from wheelmatrix.verify.libraries import needs_from
from wheelmatrix.verify.machines import HOST, Machine, Tools, find_machine, last_line
from wheelmatrix.verify.report import Report
from wheelmatrix.verify.torch_pin import torch_of

# From 3.12 the platform module asks WMI, through a function that Wine 8 lacks.
_IMPORT = """
import importlib, site, sys
sys.modules["_wmi"] = None
site.addsitedir("site")
for module in sys.argv[1:]:
    importlib.import_module(module)
print("imported")
"""
_VERSION = "import sys; print('%d.%d' % sys.version_info[:2])"


def modules_of(paths: Iterable[str]) -> list[str]:
    """The outermost packages and modules. A namespace's are those inside it."""
    found = set()
    for path in paths:
        path = re.sub(r"^[^/]+\.data/(plat|pure)lib/", "", path)
        if match := re.fullmatch(r"((?:\w+/)*\w+)(\.py|(\.[\w-]+)?\.(so|pyd))", path):
            is_library = match[4] and not match[3] and path.rpartition("/")[2].startswith("lib")
            found |= set() if is_library else {match[1].removesuffix("/__init__").replace("/", ".")}
    parents = {m: [m[:i] for i, letter in enumerate(m) if letter == "."] for m in found}
    outermost = [module for module in found if found.isdisjoint(parents[module])]
    # Beside a real package, loose files in a folder are data, examples or tests.
    return sorted([module for module in outermost if "." not in module] or outermost)


def _choose(wheel: Contents, report: Report) -> tuple[Platform, list[Version]]:
    """The Pythons that it is for, the most convenient first."""
    required = SpecifierSet(headers(report.metadata).get("Requires-Python", ""))
    minors = sorted(range(8, 20), key=lambda minor: abs(minor - sys.version_info.minor))
    for platform in sorted(PLATFORMS, key=lambda platform: platform != HOST):
        versions = [Version(f"3.{minor}") for minor in minors]
        if fit := [v for v in versions if wheel.name.runs_on(platform, v) and admits(required, v)]:
            return platform, fit
    raise MatrixError("there is no machine here for its tags")


def _pip_tags(wheel: Contents, platform: Platform) -> list[str]:
    """pip derives only some of the older manylinux tags from a newer one."""
    if platform == WINDOWS:
        return [platform.wheel_tag]
    machine = platform.wheel_tag.split("_", 3)[3]
    older = [f"manylinux_2_{minor}_{machine}" for minor in range(28, 16, -1)]
    return [*wheel.name.platform_tags, *older, f"manylinux2014_{machine}"]


@dataclass(frozen=True)
class Importer:
    tools: Tools

    def check(self, path: Path, wheel: Contents, torch_index: str, report: Report) -> None:
        if any(fault.check == "metadata" for fault in report.faults):
            return report.cannot_check("import", "its metadata must be mended first")
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                return self._check(path.absolute(), wheel, torch_index, report, Path(scratch))
        except (MatrixError, OSError) as error:
            return report.cannot_check("import", str(error))

    def _check(
        self, path: Path, wheel: Contents, torch_index: str, report: Report, scratch: Path
    ) -> None:
        platform, versions = _choose(wheel, report)
        machine = find_machine(platform, versions[0], self.tools, scratch)
        # A Python that cannot start is no fault of the wheel's.
        started = machine.run("-I", "-S", "-c", _VERSION, cwd=scratch)
        if (version := started.stdout.strip()) not in map(str, versions):
            problem = f"is {version}" if version else f"does not start: {last_line(started)}"
            raise MatrixError(f"it needs Python {versions[0]}, but {machine.command[-1]} {problem}")

        options = "install --quiet --no-compile --only-binary=:all: --disable-pip-version-check"
        pip = [sys.executable, "-m", "pip", *options.split(), f"--python-version={version}"]
        installer = Machine("", [*pip, *(f"--platform={t}" for t in _pip_tags(wheel, platform))])
        alone = installer.run("--no-deps", f"--target={scratch / 'alone'}", path, cwd=Path.cwd())
        if alone.returncode:
            return report.fault("import", f"it does not install: {last_line(alone)}")
        wanted: list[str | Path] = [path]
        if wheel.torch_pin:
            # pip would take any CUDA line's build, or the CPU's.
            wanted.append(torch_of(wheel, wheel.torch_pin, torch_index, Version(version)).location)
        whole = installer.run(f"--target={scratch / 'site'}", *wanted, cwd=Path.cwd())
        if whole.returncode:
            raise MatrixError(f"cannot install what it requires: {last_line(whole)}")

        if not (modules := modules_of(wheel.archive.sizes)):
            return report.notes.append("it installs, and has no module to import")
        if any(needs_from("torch", binary, wheel) for binary in wheel.binaries):
            modules.insert(0, "torch")  # It loads the libraries that they need.
        result = machine.run("-I", "-S", "-B", "-c", _IMPORT, *modules, cwd=scratch)
        outcome = f"import {', '.join(modules)} on Python {version}, {machine.description}"
        if result.returncode or "imported" not in result.stdout:
            return report.fault("import", f"cannot {outcome}: {last_line(result)}")
        return report.notes.append(f"could {outcome}")
