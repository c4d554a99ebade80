"""Turns the files that setup.py would install into keys of package.yml."""

import glob
import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from wheelmatrix.add.recording import Recording
from wheelmatrix.sources import contents

# From this many files of one kind, a pattern stands for them.
_MANY = 3


def _by_folder(files: Mapping[str, str], source: Path) -> dict[str, str]:
    """Whole packages, so that what a later version adds to one is in the wheel."""
    pairs = {contents.package_folders(to, at) for to, at in files.items()}
    pairs |= {
        (posixpath.dirname(to), posixpath.dirname(at))
        for to, at in files.items()
        if to.endswith("/__init__.py") and at.endswith("/__init__.py")
    }
    entries: dict[str, str] = {}
    for to, at in sorted(pairs):
        if not any(
            to.startswith(f"{t}/") and a + to.removeprefix(t) == at for t, a in entries.items()
        ):
            entries.setdefault(to, at)
    expanded = contents.expand(source, entries, ())
    return entries | {to: at for to, at in files.items() if expanded.get(to) != at}


def _patterns(unwanted: Iterable[str], wanted: Collection[str]) -> Iterator[str]:
    """Short, but without hiding Python that a later version may put beside other files."""
    occupied = {str(folder) for name in wanted for folder in PurePosixPath(name).parents}
    groups: dict[str, list[str]] = {}
    for path in map(PurePosixPath, unwanted):
        outermost = next((p for p in path.parents[::-1] if str(p) not in occupied), path)
        if path.suffix == ".py":
            yield glob.escape(str(outermost))
        else:
            folder = path.parent if outermost == path else outermost
            pattern = posixpath.normpath(f"{glob.escape(str(folder))}/*{glob.escape(path.suffix)}")
            groups.setdefault(pattern, []).append(str(path))
    for pattern, names in groups.items():
        is_short = len(names) >= _MANY and not pattern.endswith("*")
        if is_short and not any(contents.matches(name, [pattern]) for name in wanted):
            yield pattern
        else:
            yield from map(glob.escape, names)


class FileKeys:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.notes: list[str] = []

    def _find(self, name: str) -> str | None:
        found = self._recording.inside(name)
        if found and (self._recording.root / found).is_file():
            return found
        self.notes.append(f"{found or Path(name).name} is left out: it is not in the source")
        return None

    def _all(self, key: str) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._find, self._recording.facts[key]))))

    def keys(self, source: Path, added: Collection[str]) -> dict[str, object]:
        """`source` is as the build will have it, with the files that the overlay has `added`."""
        facts = self._recording.facts
        files = {to: found for to, at in facts["python_files"].items() if (found := self._find(at))}
        data_files: dict[str, str] = {}
        for folder, name in facts["data_files"]:
            to = posixpath.normpath(posixpath.join(folder, Path(name).name))
            if to.startswith("../"):
                self.notes.append(f"{to} is left out: a wheel has no such place")
            elif found := self._find(name):
                # setuptools puts an absolute path below the top of the wheel.
                (files if to.startswith("/") else data_files)[to.lstrip("/")] = found
        scripts, headers = self._all("scripts"), self._all("headers")

        entries = _by_folder(files, source)
        taken = contents.python_files(source, entries, (), added)
        unwanted = [at for to, at in taken.items() if to not in files]
        leave_out = set(_patterns(unwanted, set(files.values())))
        # A file that is wanted in one place and not in another has to be named.
        kept = contents.python_files(source, entries, leave_out, added)
        entries |= {to: at for to, at in files.items() if kept.get(to) != at}
        shipped = {*files.values(), *data_files.values(), *scripts, *headers}
        beside = contents.unplaced_modules(source, files, shipped, added)
        leave_out |= {glob.escape(name) for name in beside}
        return {
            "python_files": dict(sorted(entries.items())),
            "leave_out": sorted(
                name for name in leave_out if not contents.matches(name, leave_out - {name})
            ),
            "scripts": scripts,
            "data_files": dict(sorted(data_files.items())),
            "headers": headers,
        }
