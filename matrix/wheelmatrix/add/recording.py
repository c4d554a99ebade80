"""Runs record.py on a copy of the source."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wheelmatrix.add import stranger
from wheelmatrix.arch import Arch
from wheelmatrix.errors import MatrixError
from wheelmatrix.releases import Release

# What setup.py gets unless the user has set another value.
_TORCH_VARIABLES = {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": "8.0;9.0"}


class MissingModuleError(MatrixError):
    def __init__(self, message: str, module: str) -> None:
        super().__init__(message)
        self.module = module


def _real_name(root: Path, name: Path) -> str | None:
    real = Path(os.path.realpath(root / name))
    return real.relative_to(root).as_posix() if real.is_relative_to(root) else None


@dataclass(frozen=True)
class Recording:
    # The source as it was fetched.
    original: Path
    # The copy, with whatever setup.py wrote in it, and where setup.py lies there.
    root: Path
    project: Path
    # What stood in for CUDA's folder and torch's.
    toolkit: Path
    facts: dict[str, Any]
    # The user's variables that setup.py asked for, and did not get.
    withheld: list[str]
    # Those that it asked for, and nobody had set.
    unset: list[str]
    # The folders that it imported from.
    sites: list[Path]

    @property
    def links_torch(self) -> bool:
        return any(extension["torch_kind"] for extension in self.facts["extensions"])

    def inside(self, name: str) -> str | None:
        """Its path from the source's root, if it lies there, without links that setup.py made."""
        real = _real_name(self.root, self.project / name)
        path = Path(os.path.normpath(self.project / name))
        if real and path.is_relative_to(self.root):
            given = path.relative_to(self.root)
            if _real_name(self.original, given) == real:
                return given.as_posix()
        return real

    def will_exist(self, name: str) -> bool:
        """Whether the build has it. An overlay holds files, but no empty folder."""
        path = self.root / name
        has_files = path.is_file() or any(map(Path.is_file, path.rglob("*")))
        return has_files or (path.is_dir() and (self.original / name).is_dir())


@dataclass(frozen=True)
class Recorder:
    source: Path
    subdirectory: str
    # Has the packages that setup.py needs.
    site: Path
    # Those that the user chose to give it.
    variables: Mapping[str, str]
    # What torch says that the machine has. None is an A100.
    gpu: Arch | None = None
    _asked_for_the_gpu: list[bool] = field(default_factory=list)

    @property
    def has_asked_for_the_gpu(self) -> bool:
        return any(self._asked_for_the_gpu)

    def _run(self, task: str, release: Release, machine: str, scratch: Path) -> list[str]:
        """Returns the variables that it asked for and did not get, in its own order."""
        shutil.copytree(self.source, root := scratch / "source", symlinks=True)
        environment = {
            **stranger.environment(self.site, scratch),
            **{name: os.environ.get(name, value) for name, value in _TORCH_VARIABLES.items()},
            **({"TORCH_CUDA_ARCH_LIST": str(self.gpu)} if self.gpu else {}),
            **self.variables,
        }
        gpu = self.gpu or Arch(8, 0)
        cell = str(release.torch), str(release.cuda), machine, f"{gpu.major}.{gpu.minor}"
        program: list[str | Path] = [sys.executable, "-m", "wheelmatrix.add.record", task]
        complaint = stranger.run(
            [*program, root / self.subdirectory, scratch, *cell], environment, scratch
        )
        asked = scratch / "variables.txt"
        names = asked.read_text("utf-8", "replace").splitlines() if asked.exists() else []
        self._asked_for_the_gpu.append(
            "TORCH_CUDA_ARCH_LIST" in names or (scratch / "gpu").exists()
        )
        lacking = [name for name in dict.fromkeys(names) if name not in environment]
        if complaint or not (scratch / "record.json").exists():
            complaint = (complaint or "it exits before it calls setup()").replace(f"{root}/", "")
            lines = [f"its {task} fails:", complaint, *map(note_on, _withheld(lacking))]
            if missing := re.search(r"No module named '(\w+)", complaint):
                lines.insert(2, f"If {missing[1]} is on PyPI, name its package with --with.")
                raise MissingModuleError("\n".join(lines), missing[1])
            raise MatrixError("\n".join(lines))
        return lacking

    def record(self, release: Release, machine: str, scratch: Path) -> Recording:
        lacking = self._run("setup.py", release, machine, scratch)
        facts, root = json.loads((scratch / "record.json").read_bytes()), scratch / "source"
        sites = [self.site, *(Path(entry).absolute() for entry in sys.path if entry)]
        project, toolkit = root / self.subdirectory, scratch / "toolkit"
        withheld, unset = _withheld(lacking), [name for name in lacking if name not in os.environ]
        return Recording(self.source, root, project, toolkit, facts, withheld, unset, sites)

    def metadata(self, release: Release, scratch: Path) -> str:
        """As the package's PEP 517 backend gives it."""
        self._run("backend", release, "x86_64", scratch)
        return str(json.loads((scratch / "record.json").read_bytes()))


def _withheld(lacking: list[str]) -> list[str]:
    return sorted(os.environ.keys() & lacking)


def note_on(withheld: str) -> str:
    return f"it asks for {withheld}, and was not given yours; --env {withheld} gives it"
