"""Runs a package's PEP 517 backend for one wheel, with no network and none of the user's settings.

Bazel runs this file on x86-64 Linux: own_build.py JOB.json OUT KIND=ARCHIVE... WHEEL_OR_FOLDER...
"""

import ctypes
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from wheelmatrix.building import compilers
from wheelmatrix.building.job import Job
from wheelmatrix.building.repair import repair
from wheelmatrix.building.tools import interpreter
from wheelmatrix.errors import MatrixError
from wheelmatrix.standalone import show_gpu
from wheelmatrix.standalone.failure import explain
from wheelmatrix.wheel_name import find_wheels

_PROXIES = ("all_proxy", "http_proxy", "https_proxy")
_SITE = "import sysconfig; print(sysconfig.get_path('purelib'))"


class BuildError(Exception):
    """Its text is what the build printed."""


@dataclass(frozen=True)
class Inputs:
    # The build writes in it.
    source: Path
    python: Path
    # Of two wheels of one project, the later is installed.
    wheels: Sequence[Path]
    gcc: Path | None = None
    toolkit: Path | None = None
    conda: Path | None = None


def _run(command: Sequence[str | Path], variables: dict[str, str], cwd: Path) -> str:
    result = subprocess.run(
        command,
        cwd=cwd,
        env=variables,
        input="",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode:
        raise BuildError(result.stdout)
    return result.stdout


def _memory_gb() -> int:
    if sys.platform == "win32":
        # MEMORYSTATUSEX starts with its own size, and has the machine's memory in its second word.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1]) >> 30
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 30


def _variables(job: Job, inputs: Inputs, scratch: Path, nowhere: str) -> dict[str, str]:
    for name in ("home", "tmp"):
        (scratch / name).mkdir()
    jobs = job.jobs or max(1, min(os.cpu_count() or 1, _memory_gb() // job.nvcc_memory_gb))
    variables = {
        **dict.fromkeys(["HOME", "USERPROFILE"], str(scratch / "home")),
        **dict.fromkeys(["TEMP", "TMP", "TMPDIR"], str(scratch / "tmp")),
        **dict.fromkeys(["CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"], str(jobs)),
        **dict.fromkeys(map(str.upper, _PROXIES), nowhere),
        "CMAKE_GENERATOR": "Ninja",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_INDEX": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "SETUPTOOLS_SCM_PRETEND_VERSION": Version(job.version).public,
        "SOURCE_DATE_EPOCH": "315532800",
    }
    if inputs.gcc:
        variables |= dict.fromkeys(_PROXIES, nowhere)
        variables |= compilers.gcc_variables(inputs.gcc, inputs.toolkit, scratch)
    else:
        variables |= {
            name: os.environ[name] for name in compilers.FROM_WINDOWS if name in os.environ
        }
        variables = compilers.msvc_variables(
            Version(job.cuda) if job.cuda else None, variables, scratch
        )

    def prepend(name: str, *folders: Path) -> None:
        variables[name] = os.pathsep.join(filter(None, [*map(str, folders), variables.get(name)]))

    include, lib = ("CPATH", "LIBRARY_PATH") if inputs.gcc else ("INCLUDE", "LIB")
    if home := inputs.toolkit:
        variables |= compilers.cuda_variables(home)
        prepend("PATH", home / "bin")
        prepend(
            lib,
            *filter(Path.exists, (home / f for f in ("lib64", "lib64/stubs", "lib/x64", "lib"))),
        )
    if inputs.conda:
        prefix = inputs.conda if inputs.gcc else inputs.conda / "Library"
        for name, folder in {"PATH": "bin", include: "include", lib: "lib"}.items():
            prepend(name, prefix / folder)
        prepend("CMAKE_PREFIX_PATH", prefix)
    prepend("PATH", interpreter(scratch / "venv").parent, *[inputs.python] * (not inputs.gcc))
    return variables


def _install(job: Job, inputs: Inputs, python: Path, variables: dict[str, str], cwd: Path) -> Path:
    """Returns the folder that has the packages."""
    wheels = {path.name.partition("-")[0].lower(): path.absolute() for path in inputs.wheels}
    # pip runs from its own wheel, and must not take that for an installation.
    install = "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--ignore-installed"
    _run([python, *install, *wheels.values()], variables | {"PYTHONPATH": str(wheels["pip"])}, cwd)
    site = Path(_run([python, "-c", _SITE], variables, cwd).strip())
    if job.gpu and job.links_torch:
        shutil.copyfile(show_gpu.__file__, site / "_show_gpu.py")
        (site / "show_gpu.pth").write_text(f"import _show_gpu; _show_gpu.install(*{job.gpu})\n")
    return site


def build(job: Job, inputs: Inputs, scratch: Path, out: Path) -> None:
    """Raises BuildError."""
    _run(
        [interpreter(inputs.python), "-I", "-m", "venv", "--without-pip", "venv"],
        dict(os.environ),
        scratch,
    )
    python = interpreter(scratch / "venv")
    # Where there is no sandbox, a download still fails: its proxy is a port that takes no calls.
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        variables = _variables(job, inputs, scratch, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        site = _install(job, inputs, python, variables, scratch)
        places = {"{source}": inputs.source.as_posix(), "{site}": site.as_posix()}

        def fill(text: str) -> str:
            for name, place in places.items():
                text = text.replace(name, place)
            return text

        variables |= {name: fill(text) for name, text in job.environment.items()}
        options = [f"--config-settings={k}={fill(text)}" for k, text in job.config_settings.items()]
        options += ["--verbose", "--no-build-isolation", "--no-deps", "--no-cache-dir"]
        command: list[str | Path] = [python, "-m", "pip", "wheel", *options, "-w", scratch / "made"]
        _run([*command, "."], variables, inputs.source / job.subdirectory)
    try:
        repair(next(scratch.glob("made/*.whl")), job, inputs.gcc, inputs.conda, scratch, out)
    except MatrixError as error:
        raise BuildError(f"error: {error}") from None


def main(job_file: str, out: str, *given: str) -> None:
    job = Job(**json.loads(Path(job_file).read_bytes()))
    wheels = find_wheels([Path(name) for name in given if not name.endswith(".tar")])
    # Beside the output, since the system's temporary folder may be too small for torch.
    with tempfile.TemporaryDirectory(dir=Path(out).parent) as folder:
        scratch, folders = Path(folder).resolve(), {}
        for kind, _, path in (name.partition("=") for name in given if name.endswith(".tar")):
            folders[kind] = scratch / kind
            with tarfile.open(path) as archive:
                archive.extractall(folders[kind], filter="tar")
        try:
            build(job, Inputs(wheels=wheels, **folders), scratch, Path(out))
        except BuildError as error:
            sys.exit(explain(str(error), job.description, job.repeat))


if __name__ == "__main__":
    main(*sys.argv[1:])
