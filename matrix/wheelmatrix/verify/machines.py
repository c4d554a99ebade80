"""A Python for a wheel's platform, on an x86-64 Linux host: itself, or under QEMU or Wine."""

import importlib.util
import os
import platform as host
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from wheelmatrix.axes import LINUX, LINUX_AARCH64, WINDOWS, Platform, Python, minor
from wheelmatrix.cache import cached
from wheelmatrix.errors import MatrixError
from wheelmatrix.standalone import conda, wine

TIMEOUT_SECONDS = 900
_HOSTS = {"Linux x86_64": LINUX, "Linux aarch64": LINUX_AARCH64, "Windows AMD64": WINDOWS}
HOST = _HOSTS.get(f"{host.system()} {host.machine()}")


@dataclass(frozen=True)
class Tools:
    """What the user supplies. The rest comes from conda-forge."""

    python: Path | None = None
    qemu: Path | None = None
    sysroot: Path | None = None


@dataclass(frozen=True)
class Machine:
    description: str
    command: list[str | Path]
    environment: dict[str, str] = field(default_factory=dict)

    def run(self, *arguments: str | Path, cwd: Path) -> subprocess.CompletedProcess[str]:
        try:
            # All three streams are pipes, since Python on Wine cannot start with a file.
            return subprocess.run(
                [*self.command, *arguments],
                cwd=cwd,
                env=os.environ | self.environment,
                input="",
                capture_output=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            reason = getattr(error, "strerror", f"it took over {TIMEOUT_SECONDS} s")
            raise MatrixError(f"cannot run {self.command[0]}: {reason}") from None


def last_line(result: subprocess.CompletedProcess[str]) -> str:
    lines = (result.stderr or result.stdout).strip().splitlines()
    return lines[-1] if lines else f"it ended with status {result.returncode}"


def install_from_conda(prefix: Path, subdir: str, specs: list[str], *options: str) -> None:
    wanted = " ".join(specs)
    if not importlib.util.find_spec("rattler"):
        raise MatrixError(f"cannot fetch {wanted}: install wheelmatrix[import]")
    print(f"wheelmatrix: fetching {wanted} for {subdir}", file=sys.stderr)
    channel = os.environ.get("WHEELMATRIX_CONDA_CHANNEL") or os.environ.get("PTERUN_CONDA_CHANNEL")
    fetcher = Machine("", [sys.executable, conda.__file__, f"--channel={channel or ''}", *options])
    result = fetcher.run(prefix, subdir, *specs, cwd=Path.cwd())
    if result.returncode:
        reason = " ".join(result.stderr.split()) or last_line(result)
        raise MatrixError(f"cannot fetch {wanted}: {reason}")


def _from_conda(subdir: str, spec: str) -> Path:
    def fetch(prefix: Path) -> None:
        install_from_conda(prefix, subdir, [spec])
        if (prefix / "Lib").exists() and HOST != WINDOWS:
            shutil.rmtree(prefix / "lib", ignore_errors=True)  # Wine would take it for Lib.

    return cached(f"{subdir}/{spec.replace('=', '-')}", fetch)


def _python(platform: Platform, version: Python, tools: Tools) -> Path:
    if tools.python:
        return tools.python.absolute()
    running = Python(sys.version_info.minor, bool(sysconfig.get_config_var("Py_GIL_DISABLED")))
    if platform == HOST and running == version:
        return Path(sys.executable)
    package = "python-freethreading" if version.is_free_threaded else "python"
    prefix = _from_conda(platform.conda_subdir, f"{package}={minor(version)}")
    return prefix / ("python.exe" if platform == WINDOWS else f"bin/python{version}")


def find_machine(platform: Platform, version: Python, tools: Tools, scratch: Path) -> Machine:
    if platform == HOST:
        return Machine("natively", [_python(platform, version, tools)])
    if HOST != LINUX:
        raise MatrixError(f"only x86-64 Linux can stand in for {platform}")
    if platform == LINUX_AARCH64:
        qemu = (
            tools.qemu or _from_conda("linux-64", "qemu-execve-aarch64") / "bin/qemu-execve-aarch64"
        )
        sysroot = tools.sysroot or (
            _from_conda("linux-64", "sysroot_linux-aarch64=2.28")
            / "aarch64-conda-linux-gnu/sysroot"
        )
        python = _python(platform, version, tools)
        return Machine("under QEMU", [qemu.absolute(), "-L", sysroot.absolute(), python])

    if not (program := shutil.which("wine")):
        raise MatrixError("Wine is not installed. On Debian: apt-get install wine wine64")
    environment = wine.environment(scratch / "wine")
    Machine("", [program], environment).run(*wine.SET_UP, cwd=scratch)
    return Machine("under Wine", [program, _python(platform, version, tools)], environment)
