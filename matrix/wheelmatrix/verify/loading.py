"""Follows a loader through a wheel: which file answers each need, and what is loaded together."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from wheelmatrix.verify.binary import Binary, installed_path

ORIGIN = re.compile(r"\$(ORIGIN|\{ORIGIN\})(?=/|$)")
_BACK_IN_SITE_PACKAGES = re.compile(r"^(\.\./)+(lib/)?(python[\d.]+t?/)?site-packages(/|$)")


def folder_of(entry: str, binary: Binary) -> str:
    """Where an entry that starts with $ORIGIN leads, from the folder of installed packages."""
    home = posixpath.dirname(installed_path(binary.path))
    folder = posixpath.normpath(posixpath.join(home, ORIGIN.sub(".", entry, 1)))
    return _BACK_IN_SITE_PACKAGES.sub("", folder) or "."


@dataclass
class Load:
    """All that loading one binary brings in. Each member sees the symbols of every other."""

    members: list[Binary]
    # For a member and a name that it needs, the file of the wheel that answers.
    answers: dict[tuple[Binary, str], Binary] = field(default_factory=dict)
    # Those among them that the loader would not find, unless they were loaded already.
    unreached: list[tuple[Binary, str]] = field(default_factory=list)
    # The needs that the wheel has no file for, each with the folders that would be searched.
    outside: dict[tuple[Binary, str], list[str]] = field(default_factory=dict)

    @property
    def root(self) -> Binary:
        return self.members[0]

    def reaches(self, library: Binary) -> bool:
        missed = (self.answers[need] for need in self.unreached)
        return library in self.members and library not in missed


class _Loader:
    def __init__(self, binaries: list[Binary]) -> None:
        self._by_path: dict[str, Binary] = {}
        self._by_name = defaultdict(list)
        for library in (binary for binary in binaries if binary.is_library):
            self._by_path[library.key(installed_path(library.path))] = library
            for name in library.names:
                self._by_name[name].append(library)

    def _search(self, name: str, binary: Binary, folders: list[str]) -> Binary | None:
        if "/" in name:
            paths = [folder_of(name, binary)] if ORIGIN.match(name) else []
        else:
            paths = [posixpath.normpath(f"{folder}/{name}") for folder in folders]
        return next(filter(None, (self._by_path.get(binary.key(path)) for path in paths)), None)

    def _nearest(self, name: str, binary: Binary) -> Binary | None:
        def nearness(other: Binary) -> tuple[bool, int]:
            return other.name == name, len(posixpath.commonprefix([binary.path, other.path]))

        return max(self._by_name[binary.key(name)], key=nearness, default=None)

    def load(self, root: Binary) -> Load:
        load = Load([root])
        inherited: dict[Binary, list[str]] = {root: []}
        loaded = {root.key(root.soname or root.name): root}
        for member in load.members:
            entries = ["$ORIGIN"] if member.system == "windows" else member.search_paths
            own = [folder_of(entry, member) for entry in entries if ORIGIN.match(entry)]
            folders = own if member.has_runpath else own + inherited[member]
            for name in member.needed:
                found = loaded.get(member.key(name)) or self._search(name, member, folders)
                if not found and (found := self._nearest(name, member)):
                    load.unreached.append((member, name))
                if not found:
                    load.outside[member, name] = folders
                    continue
                load.answers[member, name] = loaded[member.key(name)] = found
                if found not in inherited:
                    inherited[found] = inherited[member] if member.has_runpath else folders
                    loaded.setdefault(found.key(found.soname or name), found)
                    load.members.append(found)
        return load


def find_loads(binaries: list[Binary]) -> Iterator[Load]:
    """One for each module, each program, and each library that is part of no other's."""
    loader = _Loader(binaries)
    needed = {binary.key(name) for binary in binaries for name in binary.needed}
    covered = set[str]()
    for binary in sorted(binaries, key=lambda binary: not needed.isdisjoint(binary.names)):
        # Wheels have no links, so libx.so.1.2 is often a copy of the libx.so.1 that is loaded.
        is_covered = {binary.path, binary.soname} & covered and binary.names & needed
        if binary.is_extension or not is_covered:
            yield (load := loader.load(binary))
            covered |= {name for each in load.members for name in (each.path, each.soname) if name}
