"""Runs record.py on a copy of the source, with the packages that its setup.py needs."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from setuptools.config.pyprojecttoml import load_file

from wheelmatrix.errors import MatrixError
from wheelmatrix.releases import Release

TIMEOUT_SECONDS = 600
# torch is pretended, and the build needs none of the others.
_NEVER_INSTALLED = {"cmake", "ninja", "setuptools", "torch", "torchvision", "triton", "wheel"}


@dataclass(frozen=True)
class Recording:
    # The copy, with whatever setup.py wrote in it, and where setup.py lies there.
    root: Path
    project: Path
    # What stood in for CUDA's folder and torch's.
    toolkit: Path
    facts: dict[str, Any]

    @property
    def links_torch(self) -> bool:
        return any(extension["torch_kind"] for extension in self.facts["extensions"])


def _run(command: Sequence[str | Path], environment: dict[str, str], cwd: Path) -> str | None:
    """Returns the end of its complaint, if it fails."""
    try:
        result = subprocess.run(
            command,
            cwd=cwd,
            env=os.environ | environment,
            input="",
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"it took over {TIMEOUT_SECONDS} s"
    lines = (result.stderr or result.stdout).strip().splitlines()
    return "\n".join(lines[-6:] or ["it said nothing"]) if result.returncode else None


def _is_missing(requirement: Requirement) -> bool:
    if canonicalize_name(requirement.name) in _NEVER_INSTALLED:
        return False
    if requirement.marker and not requirement.marker.evaluate():
        return False
    return not any(metadata.distributions(name=requirement.name))


def install_requirements(project: Path, extra: Sequence[str], site: Path) -> None:
    """Those of pyproject.toml's that are missing, and the user's."""
    try:
        config = load_file(path) if (path := project / "pyproject.toml").exists() else {}
        declared = map(Requirement, config.get("build-system", {}).get("requires", []))
        wanted = [*map(str, filter(_is_missing, declared)), *extra]
    except ValueError as error:
        raise MatrixError(f"cannot read its pyproject.toml: {error}") from None
    pip = [sys.executable, "-m", "pip", "install", "--quiet", f"--target={site}", "--"]
    if wanted and (complaint := _run([*pip, *wanted], {}, Path.cwd())):
        raise MatrixError(f"cannot install {', '.join(wanted)} for its setup.py:\n{complaint}")


def record(
    source: Path, subdirectory: str, site: Path, release: Release, machine: str, scratch: Path
) -> Recording:
    shutil.copytree(source, root := scratch / "source", symlinks=True)
    environment = {
        "FORCE_CUDA": os.environ.get("FORCE_CUDA", "1"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join([*map(os.path.abspath, filter(None, sys.path)), str(site)]),
        "PYTHONUTF8": "1",
        "TORCH_CUDA_ARCH_LIST": os.environ.get("TORCH_CUDA_ARCH_LIST", "8.0;9.0"),
    }
    arguments = root / subdirectory, scratch, str(release.torch), str(release.cuda), machine
    complaint = _run(
        [sys.executable, "-m", "wheelmatrix.add.record", *arguments], environment, scratch
    )
    if complaint or not (scratch / "record.json").exists():
        complaint = (complaint or "it exits before it calls setup()").replace(f"{root}/", "")
        if missing := re.search(r"No module named '(\w+)", complaint):
            complaint += f"\nIf {missing[1]} is on PyPI, name its package with --with."
        raise MatrixError(f"its setup.py fails:\n{complaint}")
    facts = json.loads((scratch / "record.json").read_bytes())
    return Recording(root, root / subdirectory, scratch / "toolkit", facts)
