"""Writes the bundle: a zip file that Python runs."""

import importlib.util
import stat
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_SOURCES = [
    "tests/cuda/*.py",
    "tests/fixtures/**/*.*",
    "tests/operators/counts.json",
    "tests/operators/**/*.py",
    "tests/suites/*.py",
    "tools/gpu_bundle/check/*.py",
]
# The bundle has its own sweep and fixtures. The rest need the test driver.
_LEFT_OUT = "foreign gpu_driver test_dlpack test_fixtures test_sweep test_test_driver"
# For the suites. They are pure Python.
_PACKAGES = "_pytest flatbuffers iniconfig packaging pluggy program_generated py pygments pytest"


def _package_files(name: str) -> Iterator[tuple[str, Path]]:
    spec = importlib.util.find_spec(name)
    assert spec
    assert spec.origin
    origin = Path(spec.origin)
    top = origin.parent if spec.submodule_search_locations else origin
    for path in top.rglob("*.py") if top.is_dir() else [top]:
        yield f"site/{path.relative_to(top.parent)}", path


def write(path: Path, data: Path, wheels: Iterable[Path], version: str) -> None:
    files = {str(p.relative_to(_ROOT)): p for pattern in _SOURCES for p in _ROOT.glob(pattern)}
    for name in _LEFT_OUT.split():
        files.pop(f"tests/cuda/{name}.py", None)
    files["__main__.py"] = files.pop("tools/gpu_bundle/check/start.py")
    files |= dict(entry for name in _PACKAGES.split() for entry in _package_files(name))
    files |= {f"data/{file.name}": file for file in data.iterdir() if file.is_file()}
    files |= {f"wheels/{wheel.name}": wheel for wheel in wheels}
    contents = {name: file.read_bytes() for name, file in files.items()}
    # Without __init__.py, any installed package called "tools" would be found first.
    contents |= {"tools/__init__.py": b"", "data/version.txt": version.encode()}
    with zipfile.ZipFile(path, "w") as bundle:
        for name in sorted(contents):
            entry = zipfile.ZipInfo(
                name
            )  # It has no date, so the same contents give the same file.
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            bundle.writestr(entry, contents[name], zipfile.ZIP_DEFLATED)
