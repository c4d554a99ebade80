"""The command that repository rules run: fetch.py KIND DESTINATION JSON_REQUEST."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from tools.bootstrap import apt, conda, pypi
from tools.bootstrap.steps import SetupError


def _conda(
    folder: Path, specs: list[str], subdir: str, dependencies: bool, solve: bool = False
) -> None:
    choice = "solved" if dependencies else "solved alone" if solve else "newest alone"
    conda.install(specs, folder, subdir=subdir, choice=choice, relocatable=True)


def _pypi(
    folder: Path, specs: list[str], python: str, tags: list[str], unpack: bool, dependencies: bool
) -> None:
    options = [f"--python-version={python.rstrip('t')}", *(f"--platform={tag}" for tag in tags)]
    options += [f"--abi=cp{python.replace('.', '')}"] if python.endswith("t") else []
    options += [] if dependencies else ["--no-deps"]
    (pypi.unpack if unpack else pypi.download)(specs, folder, options)


def _qemu_x86_64(folder: Path) -> None:
    """conda-forge has no x86-64 QEMU, so this one comes from the machine's distribution."""
    if apt.is_available():
        with tempfile.TemporaryDirectory() as scratch:
            client = apt.PrivateApt(Path(scratch, "apt"))
            # The static build moved from the first package to the second in Debian 13.
            for package, program in (("qemu-user-static", "-static"), ("qemu-user", "")):
                try:
                    client.unpack(package, Path(scratch))
                except SetupError:
                    continue
                if (binary := Path(scratch, f"usr/bin/qemu-x86_64{program}")).exists():
                    shutil.copy(binary, folder / "qemu-x86_64")
                    return
    if installed := shutil.which("qemu-x86_64-static") or shutil.which("qemu-x86_64"):
        (folder / "qemu-x86_64").symlink_to(installed)


def main(kind: str, destination: str, request: str) -> None:
    fetchers: dict[str, Any] = {"conda": _conda, "pypi": _pypi, "qemu_x86_64": _qemu_x86_64}
    try:
        fetchers[kind](Path(destination), **json.loads(request))
    except SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
