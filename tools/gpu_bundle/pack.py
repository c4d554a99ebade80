"""Packs one file that checks and times the CUDA backend on a machine with a GPU and no network."""

import argparse
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tools.gpu_bundle import archive

_MOST_BYTES = 50_000_000


def _users_path(text: str) -> Path:
    """Bazel runs this in another folder. Links stay, since a venv's Python is one."""
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY", ""), Path(text).expanduser()).absolute()


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("bundle", type=_users_path, help="the file to write, such as gpu-check.pyz")
    add(
        "--cache",
        type=_users_path,
        default="~/.cache/pterun/gpu-bundle",
        help="keeps the exports, as for benchmarks/compare.py (default: %(default)s)",
    )
    add(
        "--python",
        type=_users_path,
        help="one that has benchmarks/requirements.txt; by default that is installed in the cache",
    )
    # Bazel gives these: folders with one wheel each.
    add("--host-dist", type=Path, required=True, help=argparse.SUPPRESS)
    add("--dist", type=Path, action="append", required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


def _version() -> str:
    checkout = os.environ.get("BUILD_WORKSPACE_DIRECTORY", ".")
    command = ["git", "-C", checkout, "describe", "--always", "--dirty"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def main() -> None:
    options = _parse()
    with tempfile.TemporaryDirectory() as site, tempfile.TemporaryDirectory() as data:
        # The sweep asks pterun for its operators.
        with zipfile.ZipFile(next(options.host_dist.iterdir())) as wheel:
            wheel.extractall(site)
        sys.path.insert(0, site)
        from tools.gpu_bundle import contents

        contents.add_everything(Path(data), options.cache, options.python)
        wheels = [wheel for dist in options.dist for wheel in dist.iterdir()]
        options.bundle.parent.mkdir(parents=True, exist_ok=True)
        archive.write(options.bundle, Path(data), wheels, _version())
    size = options.bundle.stat().st_size
    print(f"{options.bundle} has {size / 1e6:.1f} MB. Run: python3 {options.bundle.name} FOLDER")
    if size > _MOST_BYTES:
        sys.exit(f"That is more than {_MOST_BYTES // 10**6} MB.")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"pack: {error}")
