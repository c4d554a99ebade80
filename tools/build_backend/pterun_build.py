"""The PEP 517 backend behind `pip install .`: has Bazel build the wheel for the running Python."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from tools.bootstrap.steps import cache_root
from tools.bootstrap.workspace import pinned

_HAS_GIL = """
import sys, sysconfig
sys.exit(sys.version_info < (3, 10) or bool(sysconfig.get_config_var("Py_GIL_DISABLED")))
"""


def _target() -> str:
    abi = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    version = f"{sys.version_info.major}.{sys.version_info.minor}{abi}"
    if sys.implementation.name != "cpython" or version not in pinned("PYTHONS"):
        sys.exit(
            f"pterun builds for CPython {', '.join(pinned('PYTHONS'))}, "
            f"but this is {sys.implementation.name} {version}"
        )
    return f"pterun_cp{version.replace('.', '')}_linux_x86_64"


def _python_for_bazelw() -> str:
    """It fetches with py-rattler, which has no wheel for a free-threaded Python."""
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        return sys.executable
    names = ["python3", *(f"python{version}" for version in pinned("PYTHONS"))]
    for folder in (*os.get_exec_path(), "/usr/bin"):
        for python in filter(None, (shutil.which(name, path=folder) for name in names)):
            if not subprocess.run([python, "-I", "-c", _HAS_GIL], capture_output=True).returncode:
                return python
    sys.exit("pterun: the build's own tools need a Python 3.10 or later with the GIL on PATH")


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    target = _target()
    # pip hides the interpreter's own packages through these, pip among them.
    hidden = ("PYTHONPATH", "PYTHONNOUSERSITE")
    environment = {key: value for key, value in os.environ.items() if key not in hidden}
    with tempfile.TemporaryDirectory() as links:
        # pip clones into a new folder each time. One output base keeps the cache from growing with
        # each, and --batch leaves no server behind.
        startup = ["--batch", f"--output_base={cache_root() / 'output' / 'pip'}"]
        options = shlex.split((config_settings or {}).get("bazel", ""))
        build = ["build", *options, f"--symlink_prefix={links}/", f"//wheels:{target}.dist"]
        command = [_python_for_bazelw(), str(ROOT / "bazelw"), *startup, *build]
        if subprocess.run(command, cwd=ROOT, env=environment).returncode:
            sys.exit("pterun: the build failed; Bazel's messages are above")
        (wheel,) = Path(links, "bin", "wheels", f"{target}_dist").iterdir()
        shutil.copyfile(wheel, Path(wheel_directory, wheel.name))
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The files that git tracks, which are enough for build_wheel."""
    version = re.findall(
        r"^version: (\S+)", (ROOT / "wheels/pterun/package.yml").read_text(), re.M
    )[0]
    stem = f"pterun-{version}"
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(Path(sdist_directory, f"{stem}.tar.gz"), "w:gz") as archive:
        for name in os.fsdecode(tracked.stdout).split("\0")[:-1]:
            archive.add(ROOT / name, f"{stem}/{name}")
        with tempfile.NamedTemporaryFile("w") as metadata:
            print(
                f"Metadata-Version: 2.1\nName: pterun\nVersion: {version}",
                file=metadata,
                flush=True,
            )
            archive.add(metadata.name, f"{stem}/PKG-INFO")
    return f"{stem}.tar.gz"
