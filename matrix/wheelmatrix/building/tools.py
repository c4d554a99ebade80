"""Fetches what a package's own build runs on. Each is a folder that may be moved."""

import hashlib
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.version import Version

from wheelmatrix.axes import WINDOWS, Platform, Python, minor
from wheelmatrix.cache import cached
from wheelmatrix.errors import MatrixError
from wheelmatrix.flags import LIBRARIES, soname
from wheelmatrix.toolchain import pinned, toolchain
from wheelmatrix.verify.machines import Machine, install_from_conda, last_line

# Raise it when _arrange() changes, so that a toolkit in the cache is made again.
_TOOLKIT_LAYOUT = 2


def _cached(kind: str, platform: Platform, inputs: object, fill: Callable[[Path], None]) -> Path:
    def refill(folder: Path) -> None:
        shutil.rmtree(folder)
        folder.mkdir()
        fill(folder)

    key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
    return cached(f"{platform.conda_subdir}/{kind}-{key}", refill)


def _install(prefix: Path, platform: Platform, specs: Sequence[str], choice: str) -> None:
    """No path of this machine goes into the files, so that another's cache keys are the same."""
    options = f"--choice={choice}", "--written-prefix=/nonexistent"
    named = [spec.format(subdir=platform.conda_subdir) for spec in specs]
    install_from_conda(prefix, platform.conda_subdir, named, *options)
    shutil.rmtree(prefix / "conda-meta")


def from_conda(platform: Platform, specs: Sequence[str]) -> Path:
    return _cached("conda", platform, specs, lambda to: _install(to, platform, specs, "solved"))


def python(platform: Platform, version: Python) -> Path:
    abi = f"python_abi {minor(version)}.* *_{version.abi}"
    return from_conda(platform, [f"python={minor(version)}", abi])


def interpreter(prefix: Path) -> Path:
    """Of an installation or a venv."""
    places = (prefix / name for name in ("python.exe", "Scripts/python.exe"))
    return next(filter(Path.exists, places), prefix / "bin/python")


def compiler(platform: Platform, cuda: Version | None) -> Path:
    """For Linux."""
    oldest = toolchain().oldest_nvcc.get(platform)
    is_old = cuda and oldest and cuda < oldest
    version = pinned("OLDER_ARM_GCC") if is_old else pinned("EXTENSION_GCC")[platform.bazel_name]
    gcc = f"gxx_impl_{{subdir}}={version}"
    return from_conda(platform, [gcc, *pinned("BESIDE_GCC"), pinned("PATCHELF")])


def toolkit(platform: Platform, cuda: Version) -> Path:
    """Laid out as NVIDIA's installer would."""
    if release := pinned("CUDA_FROM_PYPI").get(str(cuda)):
        extras = ",".join([*pinned("CUDA_EXTRAS"), *pinned("CUDA_LIBRARY_EXTRAS")])
        wanted = f"cuda-toolkit[{extras}]=={release}"
        return _cached("cuda", platform, wanted, lambda to: _from_pypi(to, platform, cuda, wanted))
    specs = [*pinned("CUDA_PACKAGES"), *pinned("CUDA_LIBRARY_HEADERS"), *pinned("CUDA_RUNTIME")]
    specs += [] if platform == WINDOWS else pinned("CUDA_RUNTIME_ON_LINUX")
    specs.append(f"cuda-version={cuda}")

    def fill(prefix: Path) -> None:
        _install(prefix, platform, specs, "solved alone")
        if platform != WINDOWS:
            _arrange(prefix, cuda)

    prefix = _cached("cuda", platform, (specs, _TOOLKIT_LAYOUT), fill)
    return prefix / "Library" if platform == WINDOWS else prefix


def _link(path: Path, target: str | Path) -> None:
    if not path.exists():
        path.unlink(missing_ok=True)
        path.symlink_to(target)


def _arrange(home: Path, cuda: Version) -> None:
    """A link needs only the stubs of the large libraries, so they stand in for them."""
    target = next(home.glob("targets/*/lib")).parent
    shutil.rmtree(home / "include", ignore_errors=True)
    _link(home / "include", target.relative_to(home) / "include")
    _link(home / "lib64", target.relative_to(home) / "lib")
    _link(target / "nvvm", "../../nvvm")
    for library in LIBRARIES:
        if (target / "lib" / (stub := f"stubs/lib{library}.so")).exists():
            _link(target / f"lib/lib{library}.so", stub)
            _link(target / "lib/stubs" / soname(library, cuda), f"lib{library}.so")
    # A build that sees `targets` may take this for conda's layout, which has the libraries here.
    (home / "lib").mkdir(exist_ok=True)
    for path in (target / "lib").iterdir():
        _link(home / "lib" / path.name, ".." / path.relative_to(home))
    for path in list(home.rglob("*")):
        if path.is_symlink() and not path.exists():
            path.unlink()


def download_for(platform: Platform, version: Python, wanted: Sequence[str], *options: str) -> None:
    """Wheels for another machine than this, which pip does not evaluate markers for."""
    tags = (f"--platform={tag}" for tag in platform.compatible_tags)
    download(wanted, f"--python-version={minor(version)}", f"--abi={version.abi}", *tags, *options)


def download(wanted: Sequence[str], *options: str, python: Path | None = None) -> None:
    """Only wheels, so that no stranger's code runs beside the user's credentials."""
    pip: list[str | Path] = [
        sys.executable,
        "-m",
        "pip",
        *([f"--python={python}"] if python else []),
    ]
    quietly = "--quiet", "--disable-pip-version-check", "--only-binary=:all:"
    result = Machine("", pip).run("download", *quietly, *options, "--", *wanted, cwd=Path.cwd())
    if result.returncode:
        raise MatrixError(f"cannot download wheels of {', '.join(wanted)}: {last_line(result)}")


def _from_pypi(home: Path, platform: Platform, cuda: Version, wanted: str) -> None:
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        download_for(platform, Python(12), [wanted], f"--dest={scratch}")
        for wheel in Path(scratch).glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(scratch)
        for folder in Path(scratch, f"nvidia/cu{cuda.major}").iterdir():
            folder.rename(home / folder.name)
    if platform != WINDOWS:
        for program in (*home.glob("bin/*"), *home.glob("nvvm/bin/*")):
            program.chmod(0o755)
        _link(home / "lib64", "lib")
        for library in home.glob("lib/*.so.*"):
            _link(library.with_name(library.name.partition(".")[0] + ".so"), library.name)
