"""Makes the folders that the build takes from a package.

source/      its files, with the overlay and the patches
payload/     its Python files, where the wheel has them
data/        its scripts, data files and headers, as the wheel's .data folder has them
dist-info/   its metadata and licences
"""

import os
import posixpath
import re
import shutil
import stat
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from wheelmatrix.errors import MatrixError
from wheelmatrix.package import Package
from wheelmatrix.recipe import Recipe
from wheelmatrix.recipe.extension import SITE
from wheelmatrix.sources import contents, metadata
from wheelmatrix.sources.fetch import fetch, mark_commit
from wheelmatrix.sources.patching import apply_patch

# Bazel would take a folder with one of these for a package, and hide its files.
_BAZEL_FILES = ("BUILD", "BUILD.bazel")
# An installer puts its own Python in place of "python".
_PYTHON_SHEBANG = re.compile(rb"\A#!.*python[0-9.]*([ \t][^\r\n]*)?\r?$", re.MULTILINE)


def _require(source: Path, named: Mapping[str, list[str]]) -> None:
    for key, names in named.items():
        if absent := [name for name in names if not (source / name).exists()]:
            raise MatrixError(f"{key}: the source has no {', '.join(absent)}")


def _prepare(package: Package, recipe: Recipe, source: Path) -> set[str]:
    """Returns the files that the overlay and the patches add."""
    fetch(recipe.source, package.path.parent, source)
    fetched = set(contents.walk(source, "."))
    if recipe.overlay:
        shutil.copytree(recipe.overlay, source, dirs_exist_ok=True)
    for path in recipe.patches:
        apply_patch(path, source)
    return set(contents.walk(source, ".")) - fetched


def _wheel_files(recipe: Recipe, source: Path, added: set[str]) -> dict[str, str]:
    """From paths in payload/ and data/ to those in the source."""
    data = {
        "scripts": {posixpath.basename(name): name for name in recipe.scripts},
        "data": recipe.data_files,
        "headers": {posixpath.basename(name): name for name in recipe.headers},
    }
    named = {
        "python_files": [*recipe.python_files.values()],
        "scripts": [*recipe.scripts],
        "data_files": [*recipe.data_files.values()],
        "headers": [*recipe.headers],
    }
    _require(source, named)
    leave_out = recipe.leave_out or ()
    python = contents.python_files(source, recipe.python_files, leave_out, added)
    files = {f"payload/{to}": at for to, at in python.items()}
    for kind, entries in data.items():
        expanded = contents.expand(source, entries, leave_out)
        files |= {f"data/{kind}/{to}": at for to, at in expanded.items()}

    # A file with no leave_out does not say what was left out on purpose.
    missing = [
        name
        for name in contents.unplaced_modules(source, python, files.values(), added)
        if not contents.matches(name, leave_out)
        and (recipe.leave_out is not None or contents.is_needed(source, name, python, added))
    ]
    if missing:
        advice = "name each in `python_files`, or else in `leave_out`"
        raise MatrixError(f"the wheel would lack {', '.join(missing)}; {advice}")
    return files


def _copy(source: Path, name: str, destination: Path) -> None:
    if not contents.is_inside(source, name) or not (source / name).is_file():
        raise MatrixError(f"{name} is not a file of the source, nor a link to one")
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source / name, destination)
    destination.chmod(0o755 if (source / name).stat().st_mode & stat.S_IXUSR else 0o644)


def _link(source: Path, name: str, target: str) -> None:
    link = source / name
    if not contents.is_inside(source, posixpath.dirname(name)):
        raise MatrixError(f"symlinks: {name} lies outside the source")
    if link.is_dir() and not link.is_symlink():
        shutil.rmtree(link)
    link.unlink(missing_ok=True)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath((source / target).resolve(), link.parent.resolve()))


def _write_dist_info(package: Package, recipe: Recipe, source: Path, info: Path) -> None:
    _require(source, {"licenses": [*recipe.licenses]})
    licenses = [*recipe.licenses] or metadata.find_licenses(source)
    for to, at in contents.expand(source, {name: name for name in licenses}, ()).items():
        _copy(source, at, info / "licenses" / to)
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text(metadata.metadata(package, recipe, source, licenses), "utf-8")
    if recipe.entry_points:
        (info / "entry_points.txt").write_text(metadata.entry_points(recipe), "utf-8")


def _make_links(recipe: Recipe, source: Path) -> None:
    _require(source, {"symlinks": [*recipe.symlinks.values()]})
    for name, target in recipe.symlinks.items():
        _link(source, name, target)


@contextmanager
def _naming(package: Package) -> Iterator[None]:
    try:
        yield
    except (MatrixError, OSError) as error:
        raise MatrixError(f"{package.path}: {error}") from None


def prepare_for_own_build(package: Package, recipe: Recipe, source: Path) -> None:
    """Just the source. Its setup.py makes the links that the fast recipe has to be told of."""
    with _naming(package):
        _prepare(package, recipe, source)
        mark_commit(recipe.source, source)
        if not recipe.is_fast:
            _make_links(recipe, source)
        project = source / recipe.own_build.subdirectory
        if not any((project / name).is_file() for name in ("pyproject.toml", "setup.py")):
            advice = "give its folder as own_build.subdirectory"
            raise MatrixError(f"the source has no pyproject.toml or setup.py to run; {advice}")


def lay_out(package: Package, recipe: Recipe, folder: Path) -> None:
    source = folder / "source"
    with _naming(package):
        added = _prepare(package, recipe, source)
        for to, at in _wheel_files(recipe, source, added).items():
            _copy(source, at, copy := folder / to)
            if to.startswith("data/scripts/"):
                copy.write_bytes(_PYTHON_SHEBANG.sub(rb"#!python\1", copy.read_bytes()))
                copy.chmod(0o755)
        _write_dist_info(package, recipe, source, folder / "dist-info")

        # The rest is for the compilers.
        _make_links(recipe, source)
        for path in [p for name in _BAZEL_FILES for p in source.rglob(name) if p.is_file()]:
            path.unlink()
        for extension in recipe.extensions:
            folders = (name for name in extension.include_dirs if not name.startswith(SITE))
            _require(source, {f"extensions.{extension.name}": [*extension.sources, *folders]})


def pack(folder: Path) -> None:
    """Puts all that is for the wheel into contents.zip.

    Bazel keeps no file's mode, and has no label for a name like BUILD or a:b.
    """
    with zipfile.ZipFile(folder / "contents.zip", "w") as archive:
        for top in ("payload", "data", "dist-info"):
            for path in filter(Path.is_file, sorted((folder / top).rglob("*"))):
                entry = zipfile.ZipInfo(path.relative_to(folder).as_posix())
                is_executable = path.stat().st_mode & stat.S_IXUSR
                entry.external_attr = (0o100755 if is_executable else 0o100644) << 16
                archive.writestr(entry, path.read_bytes())
