"""Downloads wheels with pip, so that the machine's index settings apply."""

import functools
import importlib.util
import os
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from tools.bootstrap import apt
from tools.bootstrap.steps import SetupError, once, run


@functools.cache
def _pip_location() -> Path:
    """A folder or wheel that pip can be imported from. Not every Python has pip installed."""
    if (installed := importlib.util.find_spec("pip")) and installed.origin:
        return Path(installed.origin).parents[1]
    if (ensurepip := importlib.util.find_spec("ensurepip")) and ensurepip.origin:
        for wheel in Path(ensurepip.origin).parent.glob("_bundled/pip-*.whl"):
            return wheel
    if not apt.is_available():
        raise SetupError(f"{sys.executable} has neither pip nor ensurepip; install pip for it")

    def unpack_debian_pip(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            apt.PrivateApt(Path(scratch)).unpack("python3-pip-whl", folder)

    return next(once("pip", (), "fetching pip", unpack_debian_pip).rglob("pip-*.whl"))


def pip(*arguments: str | Path) -> None:
    environment = {**os.environ, "PYTHONPATH": str(_pip_location())}
    run(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, env=environment)


def download(requirements: Sequence[str], destination: Path, options: Sequence[str] = ()) -> None:
    pip("download", "--only-binary=:all:", "-d", destination, *options, *requirements)


def unpack(requirements: Sequence[str], destination: Path, options: Sequence[str] = ()) -> None:
    """Unzip the wheels. Unlike an installation, this writes no absolute path anywhere."""
    with tempfile.TemporaryDirectory() as scratch:
        download(requirements, Path(scratch), options)
        for wheel in Path(scratch).iterdir():
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(destination)
