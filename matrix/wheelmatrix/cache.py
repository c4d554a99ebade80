"""Downloads that are kept between runs."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` made for this name, calling it unless an earlier call finished."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve()
    folder = root / "wheelmatrix" / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".complete").exists():
            fill(folder)
            (folder / ".complete").touch()
    return folder
