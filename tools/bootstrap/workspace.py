"""Where the checkout is, and the versions that it pins."""

import runpy
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


def pinned(name: str) -> Any:
    return runpy.run_path(str(ROOT / "tools" / "versions.bzl"))[name]
