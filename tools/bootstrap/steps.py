"""Set-up steps: each runs once, into a folder of the cache, and says what it is doing."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path


class SetupError(Exception):
    """A step failed for a reason that the user can act on."""


def cache_root() -> Path:
    if chosen := os.environ.get("PTERUN_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "pterun"


def say(message: str) -> None:
    print(f"bazelw: {message}", file=sys.stderr, flush=True)


def once(name: str, inputs: object, progress: str, fill: Callable[[Path], None]) -> Path:
    """Return the folder that `fill` made for these inputs, calling it if none is complete.

    Safe against interruption and against other processes taking the same step.
    """
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
    folder = cache_root() / f"{name}-{key}"
    complete = folder / ".complete"
    if complete.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            say(progress)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            complete.touch()
    return folder


def run(*command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Return the command's output, or raise SetupError with the end of its complaint."""
    result = subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        complaint = "\n".join((result.stderr or result.stdout).strip().splitlines()[-6:])
        raise SetupError(f"{Path(command[0]).name} failed:\n{complaint}")
    return result.stdout
