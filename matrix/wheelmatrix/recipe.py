"""The keys of package.yml that say how to build a package from its source."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_sdist_filename

from wheelmatrix.fields import Field
from wheelmatrix.flags import LIBRARIES, why_reserved

RECIPE_KEYS = (
    "source",
    "patches",
    "overlay",
    "symlinks",
    "python_files",
    "leave_out",
    "scripts",
    "data_files",
    "headers",
    "licenses",
    "dependencies",
    "entry_points",
    "extensions",
    "nvcc_memory_gb",
)
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu")
# Each kind of source, and the key that pins it.
_PINS = {"pypi": "sha256", "archive": "sha256", "git": "commit", "folder": None}
_FLAG_KEYS = ("cxx_flags", "nvcc_flags", "link_flags")
_SWITCHES = ("cuda", "abi_suffix", "share_objects")
_MOST_MEMORY_GB = 64


@dataclass(frozen=True)
class Source:
    kind: str
    # A file's name on PyPI, a URL, or a path from the package's folder.
    location: str
    pin: str = ""

    def as_keys(self) -> dict[str, str]:
        pin_key = _PINS[self.kind]
        return {self.kind: self.location} | ({pin_key: self.pin} if pin_key else {})


@dataclass(frozen=True)
class Extension:
    name: str
    sources: tuple[str, ...]
    include_dirs: tuple[str, ...]
    defines: tuple[str, ...]
    cxx_flags: tuple[str, ...]
    nvcc_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    libraries: tuple[str, ...]
    cuda: bool
    abi_suffix: bool
    share_objects: bool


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
    extensions: tuple[Extension, ...]
    nvcc_memory_gb: int

    @property
    def has_device_code(self) -> bool:
        return any(name.endswith(".cu") for each in self.extensions for name in each.sources)


def read_recipe(fields: dict[str, Field], has_cuda: bool) -> Recipe | None:
    if "source" not in fields:
        for key in fields.keys() & set(RECIPE_KEYS):
            fields[key].fail("needs a `source`")
        return None
    source = _read_source(fields["source"])
    if "extensions" not in fields or not (modules := fields["extensions"].mapping(_parse_module)):
        fields["source"].fail("needs `extensions` beside it, with at least one")
    folder = fields["source"].path.parent

    groups = fields["entry_points"].mapping(_parse_line) if "entry_points" in fields else {}
    dependencies = None
    if "dependencies" in fields:
        dependencies = tuple(
            item.value(_parse_requirement) for item in fields["dependencies"].items()
        )
    memory = fields.get("nvcc_memory_gb")
    return Recipe(
        source=source,
        patches=tuple(folder / name for name in _paths(fields, "patches")),
        overlay=folder / fields["overlay"].value(_parse_path) if "overlay" in fields else None,
        symlinks=_path_mapping(fields, "symlinks"),
        python_files=_path_mapping(fields, "python_files"),
        data_files=_path_mapping(fields, "data_files"),
        leave_out=_paths(fields, "leave_out") if "leave_out" in fields else None,
        scripts=_paths_for_one_folder(fields, "scripts"),
        headers=_paths_for_one_folder(fields, "headers"),
        licenses=_paths(fields, "licenses"),
        dependencies=dependencies,
        entry_points={
            group: {name: at.value(_parse_line) for name, at in points.mapping(_parse_line).items()}
            for group, points in groups.items()
        },
        extensions=tuple(_read_extension(name, at, has_cuda) for name, at in modules.items()),
        nvcc_memory_gb=memory.value(_parse_memory) if memory else 4,
    )


def _paths(fields: dict[str, Field], key: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(fields[key].words(_parse_path))) if key in fields else ()


def _paths_for_one_folder(fields: dict[str, Field], key: str) -> tuple[str, ...]:
    paths, by_name = _paths(fields, key), dict[str, str]()
    for path in paths:
        if (first := by_name.setdefault(posixpath.basename(path), path)) != path:
            fields[key].fail(f"{first} and {path} would be installed under one name")
    return paths


def _path_mapping(fields: dict[str, Field], key: str) -> dict[str, str]:
    entries = fields[key].mapping(_parse_path) if key in fields else {}
    return {name: field.value(_parse_path) for name, field in entries.items()}


def _read_source(field: Field) -> Source:
    floating = dict.fromkeys(("branch", "tag", "ref"), "it can move; give the `commit`")
    fields = field.record(optional=[*_PINS, "sha256", "commit"], hints=floating)
    if len(kinds := [kind for kind in _PINS if kind in fields]) != 1:
        field.fail(f"needs exactly one of {', '.join(_PINS)}")
    pin_key = _PINS[kind := kinds[0]]
    for key in fields.keys() - {kind, pin_key}:
        fields[key].fail(f"has no meaning with `{kind}`")
    location = fields[kind].value(_parse_sdist if kind == "pypi" else _parse_line)
    if not pin_key:
        return Source(kind, location)
    if pin_key not in fields:
        field.fail(f"needs the `{pin_key}`, so that the source cannot change")
    pin, digits = fields[pin_key].text().lower(), 40 if kind == "git" else 64
    if not re.fullmatch(f"[0-9a-f]{{{digits}}}", pin):
        fields[pin_key].fail(f"must be all {digits} hexadecimal digits; nothing else stays put")
    return Source(kind, location, pin)


def _read_extension(name: str, field: Field, has_cuda: bool) -> Extension:
    lists = ("include_dirs", "defines", "libraries", *_FLAG_KEYS)
    fields = field.record(required=["sources"], optional=[*lists, *_SWITCHES])
    if not (sources := _paths(fields, "sources")):
        fields["sources"].fail("is empty")
    for source in sources:
        if not source.endswith(SOURCE_SUFFIXES) or "*" in source:
            fields["sources"].fail(f"{source!r} is not one {', '.join(SOURCE_SUFFIXES)} file")
    words = {key: fields[key].words(_parse_line) if key in fields else () for key in lists}
    for key in _FLAG_KEYS:
        for flag in words[key]:
            if reason := why_reserved(flag):
                fields[key].fail(f"remove {flag}: {reason}")
    for library in set(words["libraries"]) - LIBRARIES.keys():
        fields["libraries"].fail(f"{library} cannot be linked; these can: {', '.join(LIBRARIES)}")

    if for_nvcc := [source for source in sources if source.endswith(".cu")]:
        for word in (*for_nvcc, *words["include_dirs"], *words["defines"], *words["nvcc_flags"]):
            if "$" in word or "`" in word:
                field.fail(f"nvcc would let a shell expand {word!r}; put it in a header instead")

    switches = {key: fields[key].boolean() for key in _SWITCHES if key in fields}
    cuda = switches.get("cuda") or any(source.endswith(".cu") for source in sources)
    cuda = cuda or bool(words["libraries"])
    if cuda and not (has_cuda and switches.get("cuda", True)):
        field.fail("uses CUDA, but `cuda` is false")
    return Extension(
        name=name,
        sources=sources,
        **words | {"include_dirs": _paths(fields, "include_dirs")},
        cuda=cuda,
        abi_suffix=switches.get("abi_suffix", True),
        share_objects=switches.get("share_objects", True),
    )


def _parse_line(text: str) -> str:
    if not text or not text.isprintable():
        raise ValueError(f"{text!r} must be one line of text")
    return text


def _parse_path(text: str) -> str:
    path = posixpath.normpath(_parse_line(text).replace("\\", "/"))
    if path.startswith("/") or path.partition("/")[0] == ".." or ":" in path:
        raise ValueError(f"{text!r} must be a relative path that stays inside its folder")
    return path


def _parse_module(text: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*", text, re.ASCII):
        raise ValueError(f"{text!r} is not a module's name; write it like package._C")
    return text


def _parse_sdist(text: str) -> str:
    try:
        parse_sdist_filename(text)
    except ValueError:
        raise ValueError(f"{text!r} is not an sdist's file name, like demo-1.0.tar.gz") from None
    return text


def _parse_requirement(text: str) -> Requirement:
    try:
        return Requirement(_parse_line(text))
    except ValueError:
        raise ValueError(
            f"{text!r} is not a requirement; write each on a line, like - numpy>=1.24"
        ) from None


def _parse_memory(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MOST_MEMORY_GB:
        raise ValueError(f"must be a whole number from 1 to {_MOST_MEMORY_GB}")
    return int(text)
