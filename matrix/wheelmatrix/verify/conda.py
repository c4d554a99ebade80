"""Installs a conda-forge package: conda.py PREFIX SUBDIR SPEC.

A process of its own, because rattler's threads can crash an interpreter that is exiting.
"""

import asyncio
import importlib
import os
import shutil
import sys
from pathlib import Path
from typing import Any


async def _install(rattler: Any, prefix: Path, subdir: str, spec: str) -> None:
    machine = {"__win": "10"} if subdir == "win-64" else {"__unix": "0", "__glibc": "2.28"}
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in machine.items()
    ]
    channel = os.environ.get("WHEELMATRIX_CONDA_CHANNEL") or "conda-forge"
    subdirs = [subdir, "noarch"]
    records = await rattler.solve(
        [channel], [spec], rattler.Gateway(), subdirs, virtual_packages=virtual
    )
    platform = rattler.Subdir(subdir)
    await rattler.install(records, prefix, platform=platform, show_progress=False)
    if (prefix / "Lib").exists() and sys.platform != "win32":
        shutil.rmtree(prefix / "lib", ignore_errors=True)  # Wine would take it for Lib.


def main(prefix: str, subdir: str, spec: str) -> int:
    try:
        asyncio.run(_install(importlib.import_module("rattler"), Path(prefix), subdir, spec))
    except ImportError:
        print("install wheelmatrix[import], or give --python", file=sys.stderr, flush=True)
    except Exception as error:  # rattler's errors share no base class.
        print(" ".join(str(error).split()), file=sys.stderr, flush=True)
    else:
        return 0
    return 1


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
