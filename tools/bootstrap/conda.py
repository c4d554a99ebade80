"""Installs conda-forge packages with py-rattler."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tools.bootstrap import pypi
from tools.bootstrap.steps import SetupError, cache_root, once
from tools.bootstrap.workspace import ROOT, pinned

# Conda writes the install folder into files. A fixed stand-in keeps tools byte-identical in
# every checkout, which a shared Bazel cache depends on.
_NEUTRAL_PREFIX = "/nonexistent"
_INSTALLER = ROOT / "matrix" / "wheelmatrix" / "standalone" / "conda.py"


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
    options = [f"--choice={choice}", f"--cache={cache_root() / 'conda'}"]
    options.append(f"--channel={os.environ.get('PTERUN_CONDA_CHANNEL', '')}")
    options += [f"--written-prefix={_NEUTRAL_PREFIX}"] if relocatable else []
    result = subprocess.run(
        [sys.executable, "-B", _INSTALLER, *options, prefix, subdir, *specs],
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
