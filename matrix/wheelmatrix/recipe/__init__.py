"""The keys of package.yml that say how to build a package from its source."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelmatrix.fields import Field
from wheelmatrix.policy import Compilable
from wheelmatrix.recipe.extension import SITE, Extension, read_extension
from wheelmatrix.recipe.own_build import OwnBuild, read_own_build
from wheelmatrix.recipe.source import Source, read_source
from wheelmatrix.recipe.words import (
    parse_count,
    parse_line,
    parse_module,
    parse_path,
    parse_requirement,
    paths,
)

# A package's own build decides these for itself.
_FAST_KEYS = (
    "python_files",
    "leave_out",
    "scripts",
    "data_files",
    "headers",
    "licenses",
    "entry_points",
    "extensions",
)
RECIPE_KEYS = (
    "source",
    "patches",
    "overlay",
    "symlinks",
    "dependencies",
    "siblings",
    "build_requires",
    "nvcc_memory_gb",
    "own_build",
    *_FAST_KEYS,
)
_CONDA = "conda-forge::"
_MOST_MEMORY_GB = 64


@dataclass(frozen=True)
class Recipe:
    source: Source
    patches: tuple[Path, ...]
    overlay: Path | None
    # From a link's path in the source to its target's.
    symlinks: dict[str, str]
    # From a path in the wheel, or below the environment's prefix, to one in the source.
    python_files: dict[str, str]
    data_files: dict[str, str]
    # Patterns of the source's paths. None if the file does not say.
    leave_out: tuple[str, ...] | None
    scripts: tuple[str, ...]
    headers: tuple[str, ...]
    licenses: tuple[str, ...]
    # None keeps those of the source's metadata.
    dependencies: tuple[Requirement, ...] | None
    entry_points: dict[str, dict[str, str]]
    # Canonical names of packages of the same folder.
    siblings: tuple[str, ...]
    build_requires: tuple[Requirement, ...]
    conda_requires: tuple[str, ...]
    # Without it, the package's own build makes every wheel; with it, those of the workers.
    is_fast: bool
    extensions: tuple[Extension, ...]
    own_build: OwnBuild
    nvcc_memory_gb: int

    @property
    def has_device_code(self) -> bool:
        if not self.is_fast:
            return self.own_build.device_code
        return any(each.has_device_code for each in self.extensions)


def read_recipe(fields: dict[str, Field], has_cuda: bool, compilable: Compilable) -> Recipe | None:
    if "source" not in fields:
        for key in fields.keys() & set(RECIPE_KEYS):
            fields[key].fail("needs a `source`")
        return None
    source = read_source(fields["source"])
    modules = fields["extensions"].mapping(parse_module) if "extensions" in fields else {}
    if not modules and ("own_build" not in fields or fields["own_build"].switch() is False):
        fields["source"].fail("needs `extensions` beside it, or else `own_build: true`")
    for key in () if modules else fields.keys() & set(_FAST_KEYS):
        fields[key].fail("has no meaning without `extensions`; the package's own build decides it")
    folder = fields["source"].path.parent

    def items(key: str) -> list[Field]:
        return fields[key].items() if key in fields else []

    groups = fields["entry_points"].mapping(parse_line) if "entry_points" in fields else {}
    dependencies = tuple(item.value(parse_requirement) for item in items("dependencies"))
    from_conda = [item for item in items("build_requires") if item.text().startswith(_CONDA)]
    from_pypi = [item for item in items("build_requires") if not item.text().startswith(_CONDA)]
    extensions = {
        at: extension
        for name, at in modules.items()
        if (extension := read_extension(name, at, has_cuda, compilable))
    }
    for at, extension in extensions.items():
        uses_site = any(name.startswith(SITE) for name in extension.include_dirs)
        if uses_site and not items("build_requires"):
            at.fail(f"include_dirs has {SITE}, but there are no `build_requires` to fill it")
    memory = fields.get("nvcc_memory_gb")
    return Recipe(
        source=source,
        patches=tuple(folder / name for name in paths(fields, "patches")),
        overlay=folder / fields["overlay"].value(parse_path) if "overlay" in fields else None,
        symlinks=_path_mapping(fields, "symlinks"),
        python_files=_path_mapping(fields, "python_files"),
        data_files=_path_mapping(fields, "data_files"),
        leave_out=paths(fields, "leave_out") if "leave_out" in fields else None,
        scripts=_paths_for_one_folder(fields, "scripts"),
        headers=_paths_for_one_folder(fields, "headers"),
        licenses=paths(fields, "licenses"),
        dependencies=dependencies if "dependencies" in fields else None,
        entry_points={
            group: {name: at.value(parse_line) for name, at in points.mapping(parse_line).items()}
            for group, points in groups.items()
        },
        siblings=fields["siblings"].words(canonicalize_name) if "siblings" in fields else (),
        build_requires=tuple(item.value(_parse_build_requirement) for item in from_pypi),
        conda_requires=tuple(item.value(_parse_conda_requirement) for item in from_conda),
        is_fast=bool(modules),
        extensions=tuple(extensions.values()),
        own_build=read_own_build(fields.get("own_build")),
        nvcc_memory_gb=memory.value(lambda t: parse_count(t, _MOST_MEMORY_GB)) if memory else 4,
    )


def _paths_for_one_folder(fields: dict[str, Field], key: str) -> tuple[str, ...]:
    names, by_name = paths(fields, key), dict[str, str]()
    for path in names:
        if (first := by_name.setdefault(posixpath.basename(path), path)) != path:
            fields[key].fail(f"{first} and {path} would be installed under one name")
    return names


def _path_mapping(fields: dict[str, Field], key: str) -> dict[str, str]:
    entries = fields[key].mapping(parse_path) if key in fields else {}
    return {name: field.value(parse_path) for name, field in entries.items()}


def _parse_build_requirement(text: str) -> Requirement:
    if (requirement := parse_requirement(text)).url:
        raise ValueError(f"{requirement.name} must come from an index, or be one of `siblings`")
    if canonicalize_name(requirement.name) == "torch":
        raise ValueError("the build has the cell's own torch; leave it out")
    return requirement


def _parse_conda_requirement(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(=[\w.*]+)?", spec := text.removeprefix(_CONDA), re.ASCII):
        raise ValueError(f"{text!r} must be written like {_CONDA}eigen=3.4")
    return spec
