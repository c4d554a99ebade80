"""Installs wheels with pip, each into its own folder, for one platform, Python and torch."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from wheelmatrix.axes import Platform, Python, minor, python_tag
from wheelmatrix.errors import MatrixError
from wheelmatrix.torch_wheel import TorchWheel
from wheelmatrix.verify.machines import Machine, last_line
from wheelmatrix.verify.store import Store

_OPTIONS = "install --quiet --no-compile --only-binary=:all: --disable-pip-version-check"


class Installer:
    """Each requirement is installed once. `stack` removes them all when it is closed."""

    def __init__(
        self, platform: Platform, python: Python, torch: TorchWheel | None, stack: ExitStack
    ) -> None:
        self._python, self._torch, self._stack = python, torch, stack
        self._tags = platform.compatible_tags
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        self._store = Store(Path(folder), f"{python_tag(python)}-{python.abi}-{self._tags[0]}")

    def _pip(
        self, tags: Sequence[str], target: Path, *arguments: str | Path
    ) -> subprocess.CompletedProcess[str]:
        options = [f"--python-version={minor(self._python)}", f"--abi={self._python.abi}"]
        options += [f"--platform={tag}" for tag in (*self._tags, *tags)]
        pip = Machine("", [sys.executable, "-m", "pip", *_OPTIONS.split(), *options])
        return pip.run(f"--target={target}", *arguments, cwd=Path.cwd())

    def why_not(self, wheel: Path, tags: Sequence[str], target: Path) -> str | None:
        """pip's complaint about the wheel alone. `tags` are the wheel's platform tags."""
        result = self._pip(tags, target, "--no-deps", wheel)
        return last_line(result) if result.returncode else None

    @cached_property
    def _torch_file(self) -> str | None:
        return self._stack.enter_context(self._torch.whole()).location if self._torch else None

    def install(self, wheel: Path, tags: Sequence[str], target: Path) -> None:
        """With all that it requires."""
        self._store.forget_changed()
        wanted: list[str | Path] = [wheel]
        if self._torch_file:
            # pip would take any CUDA line's build, or the CPU's.
            wanted.append(self._store.stand_in("torch") or self._torch_file)
        # A sibling's wheel lies beside it, and is on no index yet.
        places = (f"--find-links={folder}" for folder in (self._store.stand_ins, wheel.parent))
        result = self._pip(tags, target, *places, *wanted)
        if result.returncode:
            raise MatrixError(f"cannot install what it requires: {last_line(result)}")
        self._store.exchange(target, "torch" if self._torch else None)
