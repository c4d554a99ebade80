"""Makes the three folders that the build takes from a package.

source/      its files, with the overlay and the patches
payload/     its Python files, where the wheel has them
dist-info/   its metadata and licences
"""

import io
import logging
import shutil
from pathlib import Path

import patch_ng

from wheelmatrix.errors import MatrixError
from wheelmatrix.package import Package
from wheelmatrix.recipe import Recipe
from wheelmatrix.sources import metadata
from wheelmatrix.sources.fetch import fetch

# Bazel would take a folder with one of these for a package, and hide its files.
_BAZEL_FILES = ("BUILD", "BUILD.bazel")


def _patch(path: Path, source: Path) -> None:
    complaints = io.StringIO()
    logger = logging.getLogger("patch_ng")
    logger.addHandler(handler := logging.StreamHandler(complaints))
    try:
        changes = patch_ng.fromstring(path.read_bytes())
        if not changes or not changes.apply(root=str(source)):
            reason = complaints.getvalue().strip() or "it is not a unified diff"
            raise MatrixError(f"{path.name} does not apply: {reason}")
    finally:
        logger.removeHandler(handler)


def _copy(origin: Path, destination: Path) -> None:
    if origin.is_dir():
        shutil.copytree(origin, destination, dirs_exist_ok=True)
    else:
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(origin, destination)


def _require(source: Path, recipe: Recipe) -> None:
    named = {"python_files": [*recipe.python_files.values()], "licenses": [*recipe.licenses]}
    for extension in recipe.extensions:
        named[f"extensions.{extension.name}"] = [*extension.sources, *extension.include_dirs]
    for key, names in named.items():
        if absent := [name for name in names if not (source / name).exists()]:
            raise MatrixError(f"{key}: the source has no {', '.join(absent)}")


def lay_out(package: Package, recipe: Recipe, folder: Path) -> None:
    source, info = folder / "source", folder / "dist-info"
    try:
        fetch(recipe.source, package.path.parent, source)
        if recipe.overlay:
            _copy(recipe.overlay, source)
        for path in recipe.patches:
            _patch(path, source)
        for path in [
            path for name in _BAZEL_FILES for path in source.rglob(name) if path.is_file()
        ]:
            path.unlink()
        _require(source, recipe)

        for destination, origin in recipe.python_files.items():
            _copy(source / origin, folder / "payload" / destination)
        licenses = [*recipe.licenses] or metadata.find_licenses(source)
        for name in licenses:
            _copy(source / name, info / "licenses" / name)
        info.mkdir(exist_ok=True)
        (info / "METADATA").write_text(
            metadata.metadata(package, recipe, source, licenses), "utf-8"
        )
        if recipe.entry_points:
            (info / "entry_points.txt").write_text(metadata.entry_points(recipe), "utf-8")
    except (MatrixError, OSError) as error:
        raise MatrixError(f"{package.path}: {error}") from None
