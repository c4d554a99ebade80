"""The hashes that torch's headers are held to: the built-in ones, and a packages folder's own."""

import re
from pathlib import Path

from wheelmatrix.errors import MatrixError
from wheelmatrix.releases import read_lines
from wheelmatrix.settings import locate

LOCK_FILE = "torch_headers.lock"
_HEADING = "# Torch, its CUDA line, the platform, and the hash of its headers. Commit this file.\n"


def _read(path: Path) -> dict[str, str]:
    hashes: dict[str, str] = {}
    for number, line in enumerate(read_lines(path) if path.exists() else [], 1):
        if not (words := line.partition("#")[0].split()):
            continue
        if len(words) != 4 or not re.fullmatch("[0-9a-f]{64}", words[3]):
            raise MatrixError(f"{path}:{number}: must be a torch, a CUDA, a platform and a sha256")
        if hashes.setdefault(build := " ".join(words[:3]), words[3]) != words[3]:
            raise MatrixError(f"{path}:{number}: gives {build} a second hash")
    return hashes


def known_hashes(packages: Path) -> dict[str, str]:
    """By build, such as "2.13.0+cu130 13.0 linux". The folder's own come first."""
    return _read(locate(LOCK_FILE, None)) | _read(packages / LOCK_FILE)


def remember(packages: Path, line: str) -> None:
    path = packages / LOCK_FILE
    try:
        old = path.read_text("utf-8", "replace") if path.exists() else ""
        start = _HEADING if not old else "" if old.endswith("\n") else "\n"
        # One write at the end, since Bazel fetches several builds at once.
        with path.open("a", encoding="utf-8") as file:
            file.write(f"{start}{line}\n")
    except OSError as error:
        raise MatrixError(
            f"cannot write {path}: {error.strerror}. Add this line to it:\n{line}"
        ) from None
