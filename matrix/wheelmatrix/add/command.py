"""`add` and `add --update`: from a draft to the package's folder."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelmatrix.add.draft import Draft, Request, draft
from wheelmatrix.add.origin import parse_origin
from wheelmatrix.add.update import carry_over
from wheelmatrix.errors import MatrixError, choices
from wheelmatrix.init import BUILD_FILE
from wheelmatrix.package import Package, read_package, read_packages
from wheelmatrix.recipe.source import Source
from wheelmatrix.settings import Settings
from wheelmatrix.sources.patching import apply_patch


@dataclass(frozen=True)
class Result:
    path: Path
    # Which recipe it has, and why.
    choice: str
    # What the file could not say.
    notes: list[str]


@contextmanager
def _scratch(request: Request) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder).resolve()
    except OSError as error:
        raise MatrixError(f"cannot add {request.origin}: {error}") from None


def _refuse_existing(packages: Path, name: str) -> Path:
    for entry in packages.glob("*"):
        if canonicalize_name(entry.name) == canonicalize_name(name):
            advice = "remove it first, or give --update"
            raise MatrixError(f"{entry} exists, and nothing is overwritten; {advice}")
    return packages / canonicalize_name(name)


def _check(folder: Path, settings: Settings) -> None:
    try:
        read_package(path := folder / "package.yml", settings)
    except MatrixError as error:
        problem = str(error).replace(str(path), "line")
        raise MatrixError(f"the draft would not be valid: {problem}") from None


def add(request: Request, settings: Settings) -> Result:
    source = parse_origin(request.origin)
    if source.kind == "pypi":
        _refuse_existing(request.packages, source.location.rpartition("-")[0])
    with _scratch(request) as scratch:
        made = draft(request, source, settings, scratch / "new")
        folder = _refuse_existing(request.packages, made.name)
        _check(made.write(folder), settings)
        shutil.copytree(made.folder, folder)
        if not any(folder.with_name(name).exists() for name in ("BUILD", "BUILD.bazel")):
            folder.with_name("BUILD.bazel").write_text(BUILD_FILE)
    return Result(folder / "package.yml", made.choice, made.notes)


def _package_named(name: str, request: Request, settings: Settings) -> Package:
    packages = {canonicalize_name(p.name): p for p in read_packages(request.packages, settings)}
    if not (package := packages.get(canonicalize_name(name))):
        raise MatrixError(f"there is no package {name} to update; {choices(name, packages)}")
    return package


def _name_of(source: Source, request: Request, settings: Settings) -> str:
    if source.kind == "pypi":
        return source.location.rpartition("-")[0]
    packages = read_packages(request.packages, settings)
    names = [
        p.name
        for p in packages
        if p.recipe and _absolute(p.recipe.source, p).location == source.location
    ]
    if len(names) == 1:
        return names[0]
    with _scratch(request) as scratch:
        return draft(request, source, settings, scratch / "new").name


def _absolute(source: Source, package: Package) -> Source:
    path = (package.path.parent / source.location).resolve()
    return (
        replace(source, location=str(path)) if source.kind != "pypi" and path.exists() else source
    )


def _patch_notes(folder: Path, new: Draft, settings: Settings) -> Iterator[str]:
    if recipe := read_package(folder / "package.yml", settings).recipe:
        if recipe.overlay and recipe.overlay.exists():
            shutil.copytree(recipe.overlay, new.source, dirs_exist_ok=True)
        for patch in recipe.patches:
            try:
                apply_patch(patch, new.source)
            except MatrixError as error:
                yield str(error)


def update(request: Request, name: str | None, settings: Settings) -> Result:
    """The package's folder changes only once its new file is known to be valid."""
    source = parse_origin(request.origin)
    package = _package_named(name or _name_of(source, request, settings), request, settings)
    if not (recipe := package.recipe):
        raise MatrixError(f"{package.path} has no `source` to update")
    if (old_source := _absolute(recipe.source, package)) == source and source.kind == "folder":
        raise MatrixError("the old version is needed too; put the new one in another folder")
    own = (r for r in recipe.build_requires if canonicalize_name(r.name) not in recipe.siblings)
    request = replace(
        request,
        subdirectory=request.subdirectory or recipe.own_build.subdirectory,
        requirements=[*request.requirements, *(each.name for each in own)],
        recipe="fast" if recipe.is_fast else "own",
        gpu=request.gpu or recipe.own_build.gpu,
    )
    folder = package.path.parent
    with _scratch(request) as scratch:
        new = draft(request, source, settings, scratch / "new")
        old = draft(
            replace(request, version=package.version), old_source, settings, scratch / "old"
        )
        if canonicalize_name(new.name) != canonicalize_name(old.name):
            raise MatrixError(f"{request.origin} is a source of {new.name}, not of {old.name}")
        shutil.copytree(folder, edited := scratch / "edited", symlinks=True)
        clashes = carry_over(old.write(folder), new.write(folder), edited)
        _check(edited, settings)
        notes = [note for note in new.notes if note not in old.notes]
        notes += [*clashes, *_patch_notes(edited, new, settings)]
        for path in folder.glob("overlay/**/*"):
            if path.is_file() and not (edited / path.relative_to(folder)).exists():
                path.unlink()
        for path in filter(Path.is_file, [*edited.glob("overlay/**/*"), edited / "package.yml"]):
            (target := folder / path.relative_to(edited)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
    return Result(package.path, new.choice, notes)
