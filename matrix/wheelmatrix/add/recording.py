"""Runs record.py on a copy of the source."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wheelmatrix.add import stranger
from wheelmatrix.errors import MatrixError
from wheelmatrix.releases import Release

# What setup.py gets unless the user has set another value.
_TORCH_VARIABLES = {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": "8.0;9.0"}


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

    def record(self, release: Release, machine: str, scratch: Path) -> Recording:
        shutil.copytree(self.source, root := scratch / "source", symlinks=True)
        environment = {
            **stranger.environment(self.site, scratch),
            **{name: os.environ.get(name, value) for name, value in _TORCH_VARIABLES.items()},
            **self.variables,
        }
        project = root / self.subdirectory
        arguments = project, scratch, str(release.torch), str(release.cuda), machine
        command: list[str | Path] = [sys.executable, "-m", "wheelmatrix.add.record", *arguments]
        complaint = stranger.run(command, environment, scratch)
        asked = scratch / "variables.txt"
        names = asked.read_text("utf-8", "replace").splitlines() if asked.exists() else []
        withheld = sorted((os.environ.keys() - environment.keys()).intersection(names))
        if complaint or not (scratch / "record.json").exists():
            complaint = (complaint or "it exits before it calls setup()").replace(f"{root}/", "")
            if missing := re.search(r"No module named '(\w+)", complaint):
                complaint += f"\nIf {missing[1]} is on PyPI, name its package with --with."
            raise MatrixError(
                "\n".join(["its setup.py fails:", complaint, *map(note_on, withheld)])
            )
        facts = json.loads((scratch / "record.json").read_bytes())
        return Recording(self.source, root, project, scratch / "toolkit", facts, withheld)


def note_on(withheld: str) -> str:
    return f"it asks for {withheld}, and was not given yours; --env {withheld} gives it"
