"""Which of a source's files go into its wheel. Drafts and builds both ask here."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

_PYTHON_FILES = (".py", ".pyi", "/py.typed")
# What lies beside a project's packages, and is none itself.
_CUSTOMARY = re.compile(
    r"(setup|conftest|noxfile|versioneer|(unit_?)?tests?|docs?|examples?|benchmarks?|scripts|tools"
    r"|build|dist|ci|csrc|third_?party)(\.py)?"
)


def walk(source: Path, folder: str, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Paths from `source` of the files in a folder. Links are followed while they stay inside."""
    above = (*above, (source / folder).resolve())
    for entry in sorted((source / folder).iterdir()):
        name = posixpath.normpath(f"{folder}/{entry.name}")
        if not entry.is_dir() or not is_inside(source, name):
            yield name
        elif entry.name != "__pycache__" and entry.resolve() not in above:
            yield from walk(source, name, above)


def is_inside(source: Path, name: str) -> bool:
    return Path(os.path.realpath(source / name)).is_relative_to(source.resolve())


def matches(name: str, patterns: Collection[str]) -> bool:
    """Whether a pattern names the file, or a folder above it."""
    return any(fnmatchcase(name, each) or fnmatchcase(name, f"{each}/*") for each in patterns)


def package_folders(to: str, at: str) -> tuple[str, str]:
    """The outermost folders, in the wheel and the source, from which two paths are the same."""
    wheel, source = PurePosixPath(to), PurePosixPath(at)
    while wheel.name == source.name and wheel.parent.name == source.parent.name != "":
        wheel, source = wheel.parent, source.parent
    return str(wheel), str(source)


def _moved(name: str, at: str, to: str) -> str:
    return posixpath.normpath(f"{to}/{posixpath.relpath(name, at)}")


def expand(source: Path, entries: Mapping[str, str], leave_out: Collection[str]) -> dict[str, str]:
    """From each file's path in the wheel to that in the source. A file that is named stays."""
    files: dict[str, str] = {}
    for to, at in entries.items():
        if (source / at).is_dir():
            kept = (name for name in walk(source, at) if not matches(name, leave_out))
            files |= {_moved(name, at, to): name for name in kept}
    return files | {to: at for to, at in entries.items() if not (source / at).is_dir()}


def python_files(
    source: Path, entries: Mapping[str, str], leave_out: Collection[str], added: Collection[str]
) -> dict[str, str]:
    """Like expand(), but a package that is listed in parts gets the rest of its Python files too,
    and whatever the overlay and the patches have `added` to it.
    """
    files = expand(source, entries, leave_out)
    folders = set()
    for to, at in entries.items():
        if posixpath.basename(to) == posixpath.basename(at) == "__init__.py" and "/" in to:
            folders.add((posixpath.dirname(to), posixpath.dirname(at) or "."))
        if (outer := package_folders(to, at)) != (to, at):
            folders.add(outer)
    placed = set(files.values())
    for to, at in sorted(folders):
        for name in walk(source, at):
            is_wanted = f"/{name}".endswith(_PYTHON_FILES) or name in added
            is_the_projects = at == "." and _CUSTOMARY.fullmatch(name.partition("/")[0])
            if is_wanted and not (name in placed or is_the_projects or matches(name, leave_out)):
                files.setdefault(_moved(name, at, to), name)
    return files


def _roots(files: Mapping[str, str]) -> set[str]:
    """The folders of the source that stand for the top of the wheel."""
    roots = {at.removesuffix(to) for to, at in files.items() if f"/{at}".endswith(f"/{to}")}
    return {posixpath.normpath(root) for root in roots} or {"."}


def unplaced_modules(
    source: Path, files: Mapping[str, str], shipped: Collection[str], added: Collection[str]
) -> list[str]:
    """Python that may belong in the wheel, and is not among the `shipped` paths of the source.

    That is, modules and packages beside those of `files`, and Python files that were `added`.
    """
    covered = {str(path) for name in shipped for path in (Path(name), *Path(name).parents)}
    roots, found = _roots(files), set()
    for root in roots:
        for entry in (source / root).iterdir():
            name = posixpath.normpath(f"{root}/{entry.name}")
            is_importable = entry.name.removesuffix(".py").isidentifier()
            if is_importable and name not in covered and not _CUSTOMARY.fullmatch(entry.name):
                names = walk(source, name) if entry.is_dir() and is_inside(source, name) else [name]
                found |= {name} if any(each.endswith(".py") for each in names) else set()
    for name in added:
        tops = (posixpath.relpath(name, root).partition("/")[0] for root in (".", *roots))
        is_customary = any(map(_CUSTOMARY.fullmatch, tops))
        is_known = name in covered or not found.isdisjoint(map(str, Path(name).parents))
        if name.endswith(".py") and not is_customary and not is_known:
            found.add(name)
    return sorted(found)


def is_needed(source: Path, module: str, files: Mapping[str, str], added: Collection[str]) -> bool:
    """Whether the overlay or a patch made it, an sdist lists it, or one of `files` imports it."""
    if any(f"{name}/".startswith(f"{module}/") for name in added):
        return True
    path = source / module
    name = os.fsencode(path.name.removesuffix(".py"))
    lists = path.parent.glob("*.egg-info/top_level.txt")
    if any(name in each.read_bytes().split() for each in lists):
        return True
    statement = re.compile(rb"^(from|import) +%b\b" % re.escape(name), re.MULTILINE)
    modules = (source / at for at in files.values() if at.endswith(".py"))
    return any(statement.search(each.read_bytes()) for each in modules)
