"""Installs the packages that a setup.py imports.

pip needs the user's credentials to reach an index, so that pip installs only wheels, which runs
none of their code. What has no wheel is fetched here, and built as a stranger's code, offline.
"""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import parse_qs

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelmatrix.add import stranger
from wheelmatrix.add.origin import newest_sdist, parse_origin
from wheelmatrix.add.project import Project
from wheelmatrix.errors import MatrixError
from wheelmatrix.recipe.source import Source
from wheelmatrix.sources.fetch import fetch

# torch is pretended, and the build needs none of the others.
_NEVER_INSTALLED = {"cmake", "ninja", "setuptools", "torch", "torchvision", "triton", "wheel"}
_MOST_BUILDS = 16
# By its module: what many a setup.py imports and does not declare. Other names may be squatted.
CUSTOMARY = {name: name for name in ("jinja2", "numpy", "psutil", "pybind11", "requests", "tqdm")}
CUSTOMARY |= {"Cython": "cython", "setuptools_scm": "setuptools-scm", "yaml": "pyyaml"}

# --only-binary lets pip build a source that some wheel requires by its URL. This does not.
_PIP_THAT_BUILDS_NOTHING = """
import sys
sys.path = list(filter(None, sys.path))  # The current folder may be the stranger's source.
import os, runpy

def refuse_programs(event, arguments):
    if event == "subprocess.Popen" and os.path.basename(arguments[1][0]) != "keyring":
        raise PermissionError("a source is not built where it can read your credentials")

sys.addaudithook(refuse_programs)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""


def _is_missing(requirement: Requirement) -> bool:
    if canonicalize_name(requirement.name) in _NEVER_INSTALLED:
        return False
    if requirement.marker and not requirement.marker.evaluate():
        return False
    return not any(metadata.distributions(name=requirement.name))


def _missing(declared: Sequence[Requirement]) -> list[str]:
    return list(map(str, filter(_is_missing, declared)))


class _Installer:
    def __init__(self, scratch: Path) -> None:
        self._scratch, self._wheels = scratch, Path(tempfile.mkdtemp(dir=scratch))
        self._built: list[Source] = []

    def install(self, wanted: Sequence[str], site: Path) -> None:
        wanted = [self._as_wheel(text) for text in wanted]
        options = ["--quiet", "--no-compile", "--only-binary=:all:", f"--target={site}"]
        pip = [sys.executable, "-c", _PIP_THAT_BUILDS_NOTHING, "install", *options]
        command = [*pip, f"--find-links={self._wheels}", "--", *wanted]
        while wanted and (complaint := stranger.run(command, os.environ, Path.cwd())):
            lacking = re.search(
                r"No matching distribution found for (.+?)(?: \(from |$)", complaint, re.MULTILINE
            )
            if not (source := lacking and newest_sdist(lacking[1])) or source in self._built:
                raise MatrixError(complaint)
            self._build(source)

    def _as_wheel(self, requirement: str) -> str:
        """Builds a source that is given by its URL or path. Anything else is for pip."""
        url: str | None = requirement
        if not os.path.isfile(requirement):
            with contextlib.suppress(InvalidRequirement):
                url = Requirement(requirement).url
        location, _, fragment = (url or "").removeprefix("file://").partition("#")
        if not location or location.endswith(".whl"):
            return requirement
        subdirectory = parse_qs(fragment).get("subdirectory", ["."])[0]
        return str(self._build(parse_origin(location), subdirectory))

    def _build(self, source: Source, subdirectory: str = ".") -> Path:
        self._built.append(source)
        if len(self._built) > _MOST_BUILDS:
            raise MatrixError(f"over {_MOST_BUILDS} of them have no wheel")
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        project, site, out = folder / "source" / subdirectory, folder / "site", folder / "out"
        fetch(source, Path(), folder / "source")
        self.install(_missing(Project(project).build_requires), site)
        options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
        command = [sys.executable, "-m", "pip", "wheel", *options, f"-w{out}", str(project)]
        if complaint := stranger.run(command, stranger.environment(site, folder), folder):
            raise MatrixError(f"{source.location} does not build:\n{complaint}")
        wheel = next(out.glob("*.whl"))
        return wheel.replace(self._wheels / wheel.name)


def install_requirements(declared: Sequence[Requirement], extra: Sequence[str], site: Path) -> None:
    """Those of pyproject.toml's that are missing, and the user's."""
    wanted = [*_missing(declared), *(text for text in extra if text not in _NEVER_INSTALLED)]
    try:
        _Installer(site.parent).install(wanted, site)
    except MatrixError as error:
        raise MatrixError(f"cannot install what its setup.py needs:\n{error}") from None
