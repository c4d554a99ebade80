"""Runs a package's own code, which gets none of the user's settings or credentials."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

TIMEOUT_SECONDS = 600
# What it takes to find programs, to start this Python, and to read and write text.
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "PYTHONHOME", "LANG", "LC_ALL", "LC_CTYPE", "SYSTEMROOT")


def run(command: Sequence[str | Path], environment: Mapping[str, str], cwd: Path) -> str | None:
    """Returns the end of its complaint, if it fails."""
    try:
        result = subprocess.run(
            command,
            cwd=cwd,
            env=environment,
            input="",
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"it took over {TIMEOUT_SECONDS} s"
    lines = (result.stderr or result.stdout).strip().splitlines()
    return "\n".join(lines[-6:] or ["it said nothing"]) if result.returncode else None


def environment(site: Path, scratch: Path) -> dict[str, str]:
    """It has a new home in `scratch`, and imports what we do and what is in `site`."""
    for name in ("home", "tmp"):
        (scratch / name).mkdir(exist_ok=True)
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
        "HOME": str(scratch / "home"),
        # A pip that it starts reads no settings of the machine, whose URLs may hold passwords.
        "PIP_CONFIG_FILE": os.devnull,
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join([*map(os.path.abspath, filter(None, sys.path)), str(site)]),
        "PYTHONUTF8": "1",
        "TMPDIR": str(scratch / "tmp"),
    }
