"""Fetches a source, records its setup.py and writes the package's folder."""

import email
import os
import shutil
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from email.message import Message
from pathlib import Path
from typing import Any

import yaml
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmatrix.add.files import FileKeys
from wheelmatrix.add.origin import parse_origin
from wheelmatrix.add.overlay import write_overlay
from wheelmatrix.add.recording import Recorder, Recording, note_on
from wheelmatrix.add.requirements import install_requirements
from wheelmatrix.add.translate import Translator
from wheelmatrix.axes import PLATFORMS, admits
from wheelmatrix.errors import MatrixError
from wheelmatrix.init import BUILD_FILE
from wheelmatrix.package import read_package, why_dependencies_refuse
from wheelmatrix.recipe import Source
from wheelmatrix.releases import Release
from wheelmatrix.settings import Settings
from wheelmatrix.sources import metadata
from wheelmatrix.sources.fetch import fetch

_OVERLAY = "overlay"


@dataclass(frozen=True)
class Request:
    origin: str
    packages: Path
    # What setup.py is told that it builds for.
    release: Release
    subdirectory: str = "."
    requirements: Sequence[str] = ()
    # NAME or NAME=VALUE, for setup.py's environment.
    variables: Sequence[str] = ()


def add(request: Request, settings: Settings) -> tuple[Path, list[str]]:
    """Returns the new file, and what it could not say."""
    source = parse_origin(request.origin)
    if source.kind == "pypi":
        _refuse_existing(request.packages, source.location.rpartition("-")[0])
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return _Draft(request, settings, Path(scratch).resolve()).write(source)
    except OSError as error:
        raise MatrixError(f"cannot add {request.origin}: {error}") from None


def _refuse_existing(packages: Path, name: str) -> Path:
    for entry in packages.glob("*"):
        if canonicalize_name(entry.name) == canonicalize_name(name):
            raise MatrixError(f"{entry} exists, and nothing is overwritten; remove it first")
    return packages / canonicalize_name(name)


class _Draft:
    def __init__(self, request: Request, settings: Settings, scratch: Path) -> None:
        self._request, self._settings, self._scratch = request, settings, scratch
        self._source, self._folder = scratch / "source", scratch / "draft"
        variables = _variables(request.variables)
        self._recorder = Recorder(self._source, request.subdirectory, scratch / "site", variables)

    def _record(self, release: Release, machine: str = "x86_64") -> Recording:
        return self._recorder.record(release, machine, Path(tempfile.mkdtemp(dir=self._scratch)))

    def _as_built(self) -> Path:
        """The source with the overlay."""
        shutil.copytree(self._source, built := self._scratch / "built", symlinks=True)
        if (overlay := self._folder / _OVERLAY).exists():
            shutil.copytree(overlay, built, dirs_exist_ok=True)
        return built

    def write(self, source: Source) -> tuple[Path, list[str]]:
        request = self._request
        source = replace(source, pin=fetch(source, Path(), self._source))
        project = (self._source / request.subdirectory).resolve()
        if not project.is_relative_to(self._source) or not (project / "setup.py").is_file():
            advice = "give its folder with --subdirectory, or write package.yml by hand"
            raise MatrixError(f"the source has no setup.py; {advice}")
        install_requirements(project, request.requirements, self._recorder.site)
        recording = self._record(request.release)
        translator = Translator(recording)
        if not (extensions := translator.extensions()):
            advice = "It may build them by other means, or only when some variable is set"
            problem = f"its setup.py names no source to compile. {advice}."
            raise MatrixError("\n".join([problem, *_translation_notes(recording, translator)]))
        notes = [*_translation_notes(recording, translator), *self._variation_notes(extensions)]

        recorded = email.message_from_string(recording.facts["pkg_info"])
        shipped = metadata.read_pkg_info(self._source)
        name, version = (shipped.get(key) or recorded[key] for key in ("Name", "Version"))
        folder = _refuse_existing(request.packages, name)
        if source.location.startswith("/"):
            source = replace(source, location=os.path.relpath(source.location, folder.resolve()))
        self._folder.mkdir()
        changes = write_overlay(recording, overlay := self._folder / _OVERLAY)
        if not shipped:
            overlay.mkdir(exist_ok=True)
            (overlay / "PKG-INFO").write_text(recording.facts["pkg_info"], "utf-8")
            changes.added.add("PKG-INFO")
        files = FileKeys(recording)
        keys: dict[str, object] = {
            "name": name,
            "version": Version(version).public,
            **({"links_torch": True} if recording.links_torch else {"cuda": False}),
            "source": source.as_keys(),
            "overlay": _OVERLAY if overlay.exists() else None,
            "symlinks": changes.symlinks,
            "build_matrix": self._matrix(recorded),
            "dependencies": _dependencies(recorded, shipped),
            "licenses": _licenses(recording),
            **files.keys(self._as_built(), changes.added),
            "entry_points": _entry_points(recording.facts["entry_points"]),
            "extensions": extensions,
        }
        notes += [*changes.notes, *files.notes]
        if reason := why_dependencies_refuse(metadata.requirements_of(recorded), request.release):
            notes.append(f"{reason}; relax that to get wheels for torch {request.release.torch}")
        if not keys["licenses"]:
            notes.append("the source has no licence file, so the wheels will have none")
        # An empty leave_out says that nothing is left out.
        keys = {k: v for k, v in keys.items() if v or v is False or k == "leave_out"}
        return self._save(keys, notes, folder), notes

    def _variation_notes(self, extensions: dict[str, dict[str, object]]) -> Iterator[str]:
        chosen, oldest = self._request.release, min(self._settings.rows)
        others = {
            f"torch {oldest.torch} on CUDA {oldest.cuda}": (oldest, "x86_64"),
            "aarch64": (chosen, "aarch64"),
        }
        for label, arguments in others.items():
            try:
                other = Translator(self._record(*arguments)).extensions()
            except MatrixError as error:
                yield f"for {label}, setup.py fails: {str(error).splitlines()[-1]}"
                continue
            if differences := sorted(_words(extensions) ^ _words(other)):
                shown = " ".join(differences[:6]) + " ..." * (len(differences) > 6)
                yield f"for {label}, setup.py differs in {shown}, but one file serves every cell"

    def _matrix(self, info: Message) -> dict[str, list[str]]:
        required = SpecifierSet(info.get("Requires-Python", ""))
        pythons = [str(python) for python in self._settings.pythons if admits(required, python)]
        matrix = {"platforms": list(map(str, PLATFORMS))}
        return matrix | ({} if len(pythons) == len(self._settings.pythons) else {"python": pythons})

    def _save(self, keys: dict[str, object], notes: list[str], folder: Path) -> Path:
        cell = f"torch {self._request.release.torch} on CUDA {self._request.release.cuda}"
        lines = [f"# Drafted from what setup.py does for {cell}."]
        for note in notes:
            printable = note if note.isprintable() else repr(note)
            lines += textwrap.wrap(
                printable, 100, initial_indent="# Note: ", subsequent_indent="#   "
            )
        text = yaml.dump(keys, Dumper=_Dumper, sort_keys=False, width=100, allow_unicode=True)
        (draft := self._folder / "package.yml").write_text("\n".join([*lines, text]), "utf-8")
        try:
            read_package(draft, self._settings)
        except MatrixError as error:
            raise MatrixError(
                f"the draft would not be valid: {str(error).replace(str(draft), 'line')}"
            ) from None
        shutil.copytree(self._folder, folder)
        if not any(folder.with_name(name).exists() for name in ("BUILD", "BUILD.bazel")):
            folder.with_name("BUILD.bazel").write_text(BUILD_FILE)
        return folder / "package.yml"


class _Dumper(yaml.SafeDumper):
    """Lists of plain words go on one line, and nothing is written as an alias."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_words(self, words: list[str]) -> yaml.Node:
        is_short = len(", ".join(words)) < 76 and not any(" " in word for word in words)
        return self.represent_sequence("tag:yaml.org,2002:seq", words, flow_style=is_short)


_Dumper.add_representer(list, _Dumper.represent_words)


def _words(extensions: dict[str, dict[str, object]]) -> set[str]:
    lists = (value for keys in extensions.values() for value in keys.values())
    return {*extensions, *(word for value in lists if isinstance(value, list) for word in value)}


def _translation_notes(recording: Recording, translator: Translator) -> Iterator[str]:
    facts = recording.facts
    for note, names in translator.notes.items():
        yield note if len(names) == len(facts["extensions"]) else f"{', '.join(names)}: {note}"
    for command in facts["own_commands"]:
        yield f"its own {command} command is not run; check whether the wheel needs what it does"
    if facts["has_libraries"]:
        yield "the libraries of setup() are left out; add their sources to the extensions"
    yield from map(note_on, recording.withheld)
    for name in facts["guessed"]:
        yield f"it uses {name}, for which it was given a dummy"
    for name in facts["denied"]:
        yield f"it asks whether there is a {name}, and was told that there is none"


def _dependencies(recorded: Message, shipped: Message) -> list[str]:
    """Extras that the source's own metadata has need no repeating."""
    known = set(map(str, filter(metadata.is_for_an_extra, metadata.requirements_of(shipped))))
    return [text for text in map(str, metadata.requirements_of(recorded)) if text not in known]


def _licenses(recording: Recording) -> list[str]:
    at_the_root = (str(recording.root / name) for name in metadata.find_licenses(recording.root))
    names = [*at_the_root, *metadata.find_licenses(recording.project), *recording.facts["licenses"]]
    return sorted(set(filter(None, map(recording.inside, names))))


def _variables(given: Sequence[str]) -> dict[str, str]:
    variables = {}
    for name, has_value, value in (text.partition("=") for text in given):
        if not name or not (has_value or name in os.environ):
            raise MatrixError(f"--env {name}: there is no such variable; write NAME=VALUE")
        variables[name] = value if has_value else os.environ[name]
    return variables


def _entry_points(given: dict[str, str | list[str]]) -> dict[str, dict[str, str]]:
    """setup() takes a list or a text for each group, or one text with [group] lines."""
    groups: dict[str, dict[str, str]] = {}
    for group, points in given.items():
        for line in map(str.strip, points.splitlines() if isinstance(points, str) else points):
            if line.startswith("["):
                group = line.strip("[]")
            elif "=" in line:
                name, _, target = line.partition("=")
                groups.setdefault(group, {})[name.strip()] = target.strip()
    return groups
