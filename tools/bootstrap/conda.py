"""Installs conda-forge packages with py-rattler."""

import asyncio
import importlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tools.bootstrap import pypi
from tools.bootstrap.steps import SetupError, cache_root, once
from tools.bootstrap.workspace import ROOT, pinned

# Conda writes the install folder into files. A fixed stand-in keeps tools byte-identical in
# every checkout, which a shared Bazel cache depends on.
_NEUTRAL_PREFIX = "/nonexistent"


def install(
    specs: Sequence[str],
    prefix: Path,
    *,
    subdir: str = "linux-64",
    choice: str = "solved",
    relocatable: bool = False,
) -> None:
    """`choice` is "solved", or without dependencies: "solved alone" or "newest alone"."""
    rattler = pinned("RATTLER")
    site = once(
        "rattler",
        rattler,
        f"fetching {rattler}",
        lambda to: pypi.unpack([rattler], to, ["--no-deps"]),
    )
    arguments = [str(prefix), subdir, choice, str(int(relocatable)), *specs]
    # A process of its own, because rattler's threads can crash an interpreter that is exiting.
    result = subprocess.run(
        [sys.executable, "-B", "-m", __name__, *arguments],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise SetupError(f"cannot install {' '.join(specs)} from conda-forge:\n{result.stderr}")
    if relocatable:
        _replace_records_with_licences(prefix)


def _replace_records_with_licences(prefix: Path) -> None:
    """The records hold paths of this machine. Licences are not among the files conda installs."""
    for path in prefix.glob("conda-meta/*.json"):
        record = json.loads(path.read_bytes())
        licences = Path(record["extracted_package_dir"], "info", "licenses")
        if licences.is_dir():
            shutil.copytree(licences, prefix / "licenses" / record["name"])
    shutil.rmtree(prefix / "conda-meta")


async def _resolve(rattler: Any, specs: Sequence[str], subdir: str, choice: str) -> Any:
    channels = [os.environ.get("PTERUN_CONDA_CHANNEL") or "conda-forge"]
    subdirs = [subdir, "noarch"]
    gateway = rattler.Gateway(cache_dir=cache_root() / "conda" / "repodata")
    if choice != "newest alone":
        # Solving for the oldest supported machine gives every machine the same packages.
        machine = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}
        virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in ({"__win": "10"} if subdir == "win-64" else machine).items()
        ]
        solved = await rattler.solve(channels, specs, gateway, subdirs, virtual_packages=virtual)
        named = {spec.partition("=")[0] for spec in specs}
        return [
            record for record in solved if choice == "solved" or record.name.normalized in named
        ]
    records = []
    for spec in specs:
        by_subdir = await gateway.query(channels, subdirs, [spec], recursive=False)
        matches = [record for found in by_subdir for record in found]
        if not matches:
            raise SetupError(f"no package matches {spec} for {subdir}")
        records.append(max(matches, key=lambda record: (record.version, record.build_number)))
    return records


async def _install(prefix: str, subdir: str, choice: str, relocatable: str, *specs: str) -> None:
    rattler = importlib.import_module("rattler")
    await rattler.install(
        await _resolve(rattler, specs, subdir, choice),
        prefix,
        cache_dir=cache_root() / "conda" / "packages",
        platform=rattler.Subdir(subdir),
        execute_link_scripts=False,
        show_progress=False,
        alternative_target_prefix=_NEUTRAL_PREFIX if relocatable == "1" else None,
    )


if __name__ == "__main__":
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no base class
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
