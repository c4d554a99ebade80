"""Fetches a source, chooses its recipe, and works out the keys of its package.yml."""

import email
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from email.message import Message
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmatrix.add.fast_keys import (
    file_keys,
    translation_notes,
    why_not_fast,
    why_nothing_is_compiled,
)
from wheelmatrix.add.project import Project
from wheelmatrix.add.recording import MissingModuleError, Recorder, Recording
from wheelmatrix.add.requirements import CUSTOMARY, install_requirements
from wheelmatrix.add.translate import Translator
from wheelmatrix.add.variation import Extensions, Variation
from wheelmatrix.add.writing import as_text
from wheelmatrix.arch import Arch
from wheelmatrix.axes import PLATFORMS, admits
from wheelmatrix.errors import MatrixError
from wheelmatrix.package import why_dependencies_refuse
from wheelmatrix.recipe.source import Source
from wheelmatrix.releases import Release
from wheelmatrix.settings import Settings
from wheelmatrix.sources import metadata
from wheelmatrix.sources.fetch import fetch, mark_commit

# Shown one after another to a setup.py that refuses the usual GPU.
_LATER_GPUS = Arch(9, 0), Arch(10, 0), Arch(12, 0)
_FAST = "the fast recipe, since its setup.py only lists sources"


@dataclass(frozen=True)
class Request:
    origin: str
    packages: Path
    # What setup.py is told that it builds for.
    release: Release
    subdirectory: str | None = None
    requirements: Sequence[str] = ()
    # NAME or NAME=VALUE, for setup.py's environment.
    variables: Sequence[str] = ()
    # "fast" or "own". None chooses.
    recipe: str | None = None
    gpu: Arch | None = None
    # For a source that does not tell.
    version: Version | None = None


@dataclass(frozen=True)
class Draft:
    name: str
    keys: dict[str, object]
    pinned: Source
    release: Release
    choice: str
    notes: list[str]
    # Has the overlay.
    folder: Path
    source: Path

    def write(self, home: Path) -> Path:
        """Puts package.yml into its folder, with paths that will be right in `home`."""
        source = self.pinned
        if source.location.startswith("/"):
            source = replace(source, location=os.path.relpath(source.location, home.resolve()))
        # An empty leave_out says that nothing is left out.
        keys = self.keys | {"source": source.as_keys()}
        keys = {k: v for k, v in keys.items() if v or v is False or (k, v) == ("leave_out", [])}
        cell = f"torch {self.release.torch} on CUDA {self.release.cuda}"
        text = as_text(keys, [f"Drafted for {cell}, with {self.choice}."], self.notes)
        (self.folder / "package.yml").write_text(text, "utf-8")
        return self.folder


class _Drafter:
    def __init__(self, request: Request, settings: Settings, scratch: Path) -> None:
        self._request, self._settings, self._scratch = request, settings, scratch
        self._source, self._folder = scratch / "source", scratch / "draft"
        self._subdirectory = request.subdirectory or "."
        self._project = Project((self._source / self._subdirectory).resolve())
        variables = _variables(request.variables)
        self._recorder = Recorder(
            self._source, self._subdirectory, scratch / "site", variables, request.gpu
        )
        self._requirements = list(request.requirements)
        self._notes: list[str] = []

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def _record(self) -> Recording:
        while True:
            try:
                return self._recorder.record(self._request.release, "x86_64", self._new_folder())
            except MissingModuleError as error:
                package = CUSTOMARY.get(error.module)
                if not package or package in self._requirements:
                    raise
                self._requirements.append(package)
                install_requirements([], [package], self._recorder.site)

    def _record_with_any_gpu(self) -> Recording:
        try:
            return self._record()
        except MissingModuleError:
            raise
        except MatrixError:
            usual = self._recorder
            for gpu in _LATER_GPUS if not usual.gpu and usual.has_asked_for_the_gpu else ():
                self._recorder = replace(usual, gpu=gpu)
                try:
                    recording = self._record()
                except MatrixError:
                    continue
                self._notes.append(f"it refuses an A100, and was shown a GPU of sm {gpu}")
                return recording
            self._recorder = usual
            raise

    def _probe(self, release: Release, machine: str) -> Extensions:
        scratch = self._new_folder()
        try:
            return Translator(self._recorder.record(release, machine, scratch)).extensions()
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def draft(self, source: Source) -> Draft:
        request, project = self._request, self._project
        self._folder.mkdir(parents=True)
        source = replace(source, pin=fetch(source, Path(), self._source))
        mark_commit(source, self._source)
        if not project.folder.is_relative_to(self._source) or not (
            project.has_setup_py or project.config
        ):
            advice = "give its folder with --subdirectory, or write package.yml by hand"
            raise MatrixError(f"the source has no setup.py or pyproject.toml; {advice}")
        install_requirements(project.build_requires, request.requirements, self._recorder.site)
        shipped = metadata.read_pkg_info(self._source)
        reason = project.why_own_build
        recording = None
        try:
            if project.has_setup_py and (request.recipe == "fast" or not project.why_own_build):
                recording = self._record_with_any_gpu()
        except MatrixError as error:
            has_name = shipped or request.version or "version" in project.config.get("project", {})
            if request.recipe == "fast" or isinstance(error, MissingModuleError) or not has_name:
                raise
            reason = reason or "its setup.py needs more than a pretended torch"
            self._notes.append(
                f"beside a pretended torch, setup.py fails: {str(error).splitlines()[-1]}"
            )
        if recording:
            for url in recording.facts["clones"]:
                advice = "bring it with `build_requires` or the overlay"
                self._notes.append(f"setup.py clones {url}, but a build has no network; {advice}")
            translator = Translator(recording)
            extensions = translator.extensions()
            reason = reason or why_not_fast(recording, translator)
            if request.recipe == "fast" or not (reason or request.recipe):
                choice = f"the fast recipe, although {reason}" if reason else _FAST
                return self._fast(source, recording, translator, extensions, shipped, choice)
        elif request.recipe == "fast":
            raise MatrixError("the fast recipe needs a setup.py")
        choice = f"the package's own build, since {reason or 'you asked for it'}"
        return self._own(source, recording, shipped, choice)

    def _own_build_keys(self) -> dict[str, object]:
        # A value that was not typed out may be a secret.
        typed = _variables([text for text in self._request.variables if "=" in text])
        keys = {
            "subdirectory": self._subdirectory if self._subdirectory != "." else None,
            "environment": typed,
            "gpu": self._recorder.gpu and str(self._recorder.gpu),
        }
        return {key: value for key, value in keys.items() if value}

    def _build_requires(self, *more: str) -> list[str]:
        found: dict[str, str] = {}
        for text in (*map(str, self._project.build_requires), *more, *self._requirements):
            try:
                requirement = Requirement(text)
            except ValueError:
                requirement = Requirement("unnamed @ file:///")
            name = canonicalize_name(requirement.name)
            if requirement.url:
                self._notes.append(
                    f"build_requires lacks {name}, which is on no index; make it a sibling"
                )
            elif name != "torch" and (
                requirement.specifier or name not in ("ninja", "setuptools", "wheel")
            ):
                found.setdefault(f"{name} {requirement.marker}", str(requirement))
        return list(found.values())

    def _finish(self, source: Source, info: Message, keys: dict[str, object], choice: str) -> Draft:
        release = self._request.release
        if reason := why_dependencies_refuse(metadata.requirements_of(info), release):
            self._notes.append(f"{reason}; relax that to get wheels for torch {release.torch}")
        for each in metadata.requirements_of(info):
            if each.url and not metadata.is_for_an_extra(each):
                self._notes.append(
                    f"it requires {each.name} by a URL; add that too, and list it in `siblings`"
                )
        required = SpecifierSet(info.get("Requires-Python", ""))
        pythons = [str(python) for python in self._settings.pythons if admits(required, python)]
        matrix = {"platforms": list(map(str, PLATFORMS))}
        matrix |= {} if len(pythons) == len(self._settings.pythons) else {"python": pythons}
        kind: dict[str, object] = {
            key: keys.pop(key) for key in ("cuda", "links_torch", "links_python") if key in keys
        }
        name, version = str(keys.pop("name")), Version(str(keys.pop("version"))).public
        keys = {
            "name": name,
            "version": version,
            **kind,
            "source": None,
            "build_matrix": matrix,
            **keys,
        }
        return Draft(name, keys, source, release, choice, self._notes, self._folder, self._source)

    def _fast(
        self,
        source: Source,
        recording: Recording,
        translator: Translator,
        extensions: Extensions,
        shipped: Message,
        choice: str,
    ) -> Draft:
        self._notes += translation_notes(recording, translator)
        if not extensions:
            raise MatrixError("\n".join([why_nothing_is_compiled(recording), *self._notes]))
        has_cuda = recording.links_torch or any(
            "libraries" in keys or _has_cu(keys) for keys in extensions.values()
        )
        rows = list(self._settings.rows) if recording.links_torch else [self._request.release]
        variation = Variation(extensions, self._request.release, rows, self._probe)
        recorded = email.message_from_string(recording.facts["pkg_info"])
        files, notes = file_keys(recording, shipped, self._folder, self._scratch)
        self._notes += [*variation.notes, *notes]
        keys = {
            **{key.lower(): shipped.get(key) or recorded[key] for key in ("Name", "Version")},
            **({"links_torch": recording.links_torch} if has_cuda else {"cuda": False}),
            "dependencies": _dependencies(recorded, shipped),
            "build_requires": self._build_requires(*translator.requirements),
            "own_build": self._own_build_keys(),
            **files,
            "extensions": variation.extensions(),
        }
        return self._finish(source, recorded, keys, choice)

    def _metadata(self, recording: Recording | None, shipped: Message) -> Message:
        if shipped or recording:
            return (
                email.message_from_string(recording.facts["pkg_info"])
                if recording and not shipped
                else shipped
            )
        table, info = self._project.config.get("project", {}), Message()
        if "name" in table and (version := table.get("version") or self._request.version):
            info["Name"], info["Version"] = table["name"], str(version)
            info["Requires-Python"] = table.get("requires-python", "")
            for requirement in table.get("dependencies", []):
                info["Requires-Dist"] = requirement
            return info
        try:
            text = self._recorder.metadata(self._request.release, self._new_folder())
        except MatrixError as error:
            advice = "If pyproject.toml has its name, give --version"
            raise MatrixError(f"cannot tell its name and version: {error}\n{advice}.") from None
        return email.message_from_string(text)

    def _own(
        self, source: Source, recording: Recording | None, shipped: Message, choice: str
    ) -> Draft:
        project, info = self._project, self._metadata(recording, shipped)
        on_torch = [each for each in metadata.requirements_of(info) if each.name == "torch"]
        links_torch = (
            project.uses_torch
            or bool(recording and recording.links_torch)
            or (bool(on_torch) and project.may_find_torch)
        )
        names_torch = any(each.specifier for each in on_torch)
        tools = [
            *(recording.facts["setup_requires"] if recording else ()),
            *["cmake"] * project.has_cmake,
        ]
        own_build = self._own_build_keys()
        if links_torch and not project.has_cuda:
            own_build["device_code"] = False
            self._notes.append("it has no .cu file; remove device_code if its build makes some")
        elif not project.has_cuda and project.mentions_cuda:
            self._notes.append("it has no .cu file; remove `cuda: false` if its build needs nvcc")
        if (
            project.has_cuda
            and "environment" not in own_build
            and (options := project.cuda_options)
        ):
            flags = " or ".join(f"-D{name}=ON" for name in options)
            self._notes.append(
                f"CMake may need {flags}; put that in own_build.environment.CMAKE_ARGS"
            )
        keys: dict[str, object] = {
            "name": info["Name"],
            "version": self._request.version or info["Version"],
            **(
                {"links_torch": links_torch} if links_torch or project.has_cuda else {"cuda": False}
            ),
            **({"links_python": False} if project.serves_every_python else {}),
            # So that the plan knows which torches it takes.
            "dependencies": _dependencies(info, info) if names_torch else None,
            "build_requires": self._build_requires(*tools),
            "own_build": own_build or True,
        }
        return self._finish(source, info, keys, choice)


def draft(request: Request, source: Source, settings: Settings, scratch: Path) -> Draft:
    return _Drafter(request, settings, scratch).draft(source)


def _has_cu(keys: dict[str, list[str]]) -> bool:
    return any(name.endswith(".cu") for name in keys["sources"])


def _dependencies(recorded: Message, shipped: Message) -> list[str]:
    """Extras that the source's own metadata has need no repeating."""
    known = set(map(str, filter(metadata.is_for_an_extra, metadata.requirements_of(shipped))))
    return [text for text in map(str, metadata.requirements_of(recorded)) if text not in known]


def _variables(given: Sequence[str]) -> dict[str, str]:
    variables = {}
    for name, has_value, value in (text.partition("=") for text in given):
        if not name or not (has_value or name in os.environ):
            raise MatrixError(f"--env {name}: there is no such variable; write NAME=VALUE")
        variables[name] = value if has_value else os.environ[name]
    return variables
