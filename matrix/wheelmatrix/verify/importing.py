"""Installs each wheel into an empty folder, and imports it on a Python that sees nothing else."""

import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet

from wheelmatrix.axes import PLATFORMS, Platform, Python, admits
from wheelmatrix.errors import MatrixError
from wheelmatrix.standalone.wine import HIDE_WMI
from wheelmatrix.torch_wheel import TorchWheel
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.dist_info import headers
from wheelmatrix.verify.installer import Installer
from wheelmatrix.verify.libraries import needs_from
from wheelmatrix.verify.machines import HOST, Machine, Tools, find_machine, last_line
from wheelmatrix.verify.report import Report
from wheelmatrix.verify.torch_pin import torch_of

_IMPORT = f"""
{HIDE_WMI}
import importlib, site, sys
site.addsitedir("site")
for module in sys.argv[1:]:
    importlib.import_module(module)
print("imported")
"""
_VERSION = """
import sys
is_free_threaded = "t" in getattr(sys, "abiflags", "") or "free-threading" in sys.version
print("%d.%d" % sys.version_info[:2] + "t" * is_free_threaded)
"""
_NO_DRIVER = re.compile(r"\blib(?:cuda|nvidia-ml)\.so\.1: cannot open shared object file")
# Windows does not say which one.
_NO_DLL = re.compile(r"DLL load failed.* (not|not be) found")
_DRIVER_DLLS = {"nvcuda.dll", "nvml.dll"}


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


def _choose(wheel: Contents, report: Report) -> tuple[Platform, list[Python]]:
    """The Pythons that it is for, the most convenient first."""
    required = SpecifierSet(headers(report.metadata).get("Requires-Python", ""))
    minors = sorted(range(8, 20), key=lambda minor: abs(minor - sys.version_info.minor))
    pythons = [Python(minor) for minor in minors] + [Python(m, True) for m in minors if m >= 13]
    for platform in sorted(PLATFORMS, key=lambda platform: platform != HOST):
        if fit := [p for p in pythons if wheel.name.runs_on(platform, p) and admits(required, p)]:
            return platform, fit
    raise MatrixError("there is no machine here for its tags")


@contextmanager
def _no_fault_of_the_wheels(report: Report) -> Iterator[None]:
    try:
        yield
    except (MatrixError, OSError) as error:
        report.cannot_check("import", str(error))


@dataclass(frozen=True)
class _Job:
    path: Path
    platform_tags: list[str]
    modules: list[str]
    machine: Machine
    python: Python
    torch: TorchWheel | None
    report: Report
    needs_a_driver_dll: bool

    def run(self, installer: Installer, scratch: Path) -> None:
        if problem := installer.why_not(self.path, self.platform_tags, scratch / "alone"):
            return self.report.fault("import", f"it does not install: {problem}")
        installer.install(self.path, self.platform_tags, scratch / "site")
        if not self.modules:
            return self.report.notes.append("it installs, and has no module to import")
        result = self.machine.run("-I", "-S", "-B", "-c", _IMPORT, *self.modules, cwd=scratch)
        where = f"on Python {self.python}, {self.machine.description}"
        outcome = f"import {', '.join(self.modules)} {where}"
        if not result.returncode and "imported" in result.stdout:
            return self.report.notes.append(f"could {outcome}")
        error = last_line(result)
        if _NO_DRIVER.search(error) or (self.needs_a_driver_dll and _NO_DLL.search(error)):
            raise MatrixError(f"it needs NVIDIA's driver, which is not here: {error}")
        return self.report.fault("import", f"cannot {outcome}: {error}")


class Imports:
    """Wheels wait here so that those of one torch run together, with no other torch on the disk."""

    def __init__(self, tools: Tools, torch_index: str, scratch: Path) -> None:
        self._tools, self._torch_index, self._scratch = tools, torch_index, scratch
        self._machines: dict[tuple[Platform, Python], tuple[Machine, str]] = {}
        self._jobs: dict[tuple[Platform, Python, str | None], list[_Job]] = defaultdict(list)

    def add(self, path: Path, wheel: Contents, report: Report) -> None:
        if any(fault.check == "metadata" for fault in report.faults):
            report.cannot_check("import", "its metadata must be mended first")
            return
        with _no_fault_of_the_wheels(report):
            platform, pythons = _choose(wheel, report)
            machine, python = self._start(platform, pythons)
            pin = wheel.torch_pin
            torch = torch_of(wheel, pin, self._torch_index, python) if pin else None
            modules = modules_of(wheel.archive.sizes)
            if modules and any(needs_from("torch", binary, wheel) for binary in wheel.binaries):
                modules.insert(0, "torch")  # It loads the libraries that they need.
            tags = wheel.name.platform_tags
            needed = {name.lower() for binary in wheel.binaries for name in binary.needed}
            needs_dll = not _DRIVER_DLLS.isdisjoint(needed)
            job = _Job(path.absolute(), tags, modules, machine, python, torch, report, needs_dll)
            self._jobs[platform, python, torch.location if torch else None].append(job)

    def _start(self, platform: Platform, pythons: list[Python]) -> tuple[Machine, Python]:
        if (key := (platform, pythons[0])) not in self._machines:
            machine = find_machine(*key, self._tools, self._scratch)
            started = machine.run("-I", "-S", "-c", _VERSION, cwd=self._scratch)
            version = started.stdout.strip()
            self._machines[key] = machine, version or f"unable to start: {last_line(started)}"
        machine, state = self._machines[key]
        if not (python := next((python for python in pythons if str(python) == state), None)):
            raise MatrixError(f"it needs Python {pythons[0]}, but {machine.command[-1]} is {state}")
        return machine, python

    def run(self) -> None:
        for (platform, python, _), jobs in self._jobs.items():
            with ExitStack() as stack:
                installer = Installer(platform, python, jobs[0].torch, stack)
                for job in jobs:
                    with _no_fault_of_the_wheels(job.report), _scratch_folder() as scratch:
                        job.run(installer, scratch)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@dataclass(frozen=True)
class Importer:
    tools: Tools

    @contextmanager
    def collecting(self, torch_index: str) -> Iterator[Imports]:
        """Those that were added run when the block ends, and write to their reports."""
        with _scratch_folder() as scratch:
            yield (imports := Imports(self.tools, torch_index, scratch))
            imports.run()
