"""Reads what is new, rewrites the tables that hold facts, and reports the rest."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from wheelmatrix.axes import LINUX, LINUX_AARCH64, cuda_tag, minor
from wheelmatrix.errors import MatrixError
from wheelmatrix.index_client import Index, pypi
from wheelmatrix.refresh.decisions import decisions
from wheelmatrix.refresh.survey import Line, find_lines, list_torch, read_build, read_line
from wheelmatrix.releases import (
    BUILDS_FILE,
    Build,
    BuildFacts,
    Builds,
    Releases,
    format_builds,
    format_releases,
    read_builds,
    read_lines,
    read_releases,
)
from wheelmatrix.settings import RELEASES_FILE, Defaults, Settings, locate, read_settings
from wheelmatrix.toolchain import toolchain
from wheelmatrix.torch_lock import LOCK_FILE, known_hashes, remember
from wheelmatrix.torch_sdk import hash_of_sdk


@dataclass
class _Unread:
    """Failures that leave a fact as it was, for the next run to try again."""

    notes: list[str] = field(default_factory=list)

    @contextmanager
    def trying(self, what: str) -> Iterator[None]:
        try:
            yield
        except MatrixError as error:
            self.notes.append(f"{what}: {error}")


@dataclass(frozen=True)
class _Table:
    path: Path
    # The file that its comments come from.
    source: Path
    # A header, and the rows.
    old: list[str]
    new: list[str]

    @property
    def changes(self) -> list[str]:
        rows = dict.fromkeys([*self.old[1:], *self.new[1:]])
        return [
            *(f"- {row}" for row in rows if row not in self.new),
            *(f"+ {row}" for row in rows if row not in self.old),
        ]

    def write(self) -> None:
        lines = read_lines(self.source) if self.source.exists() else []
        text = "\n".join([*(line for line in lines if line.startswith("#")), *self.new, ""])
        path = self.path.resolve()
        try:
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                (draft := Path(scratch, path.name)).write_text(text, "utf-8")
                os.replace(draft, path)
        except OSError as error:
            raise MatrixError(f"cannot write {path}: {error.strerror}") from None


def refresh(packages: Path, index_url: str | None, table: Path | None, write: bool) -> str:
    """Returns the report. The other tables go into the release table's folder."""
    path, unread = table or locate(RELEASES_FILE, packages), _Unread()
    builds_path = path.with_name(BUILDS_FILE)
    builds_source = builds_path if builds_path.exists() else locate(BUILDS_FILE, packages)
    try:
        settings = read_settings(packages)
        old_releases = read_releases(path) if path.exists() else {}
        old_builds = read_builds(builds_source)
        index = Index(index_url or toolchain().pytorch_index)
        lines = _read_lines(index, settings.defaults, unread)
    except MatrixError as error:
        raise MatrixError(f"{error}; nothing was changed") from None

    settings = replace(settings, releases=_merge(old_releases, lines), builds=Builds(old_builds))
    _read_arch_lists(lines, settings.builds, unread)
    with unread.trying("PyPI's builds"):
        _read_pypi(settings)

    report = []
    for each in (
        _Table(path, path, format_releases(old_releases), format_releases(settings.releases)),
        _Table(builds_path, builds_source, *map(format_builds, (old_builds, settings.builds))),
    ):
        if (changes := each.changes) and write:
            each.write()
        outcome = "is up to date" if not changes else "was rewritten" if write else "would change"
        if changes or each.path.exists():
            report += [*changes, f"{each.path} {outcome}"]
    if write and path.with_name(LOCK_FILE).exists():
        with unread.trying("The hashes of headers"):
            report += _lock_headers(settings, path.parent, unread)
    for title, items in (("Not read:", unread.notes), ("To decide:", decisions(settings))):
        report += ["", title, *(f"* {item}" for item in items)] if items else []
    return "\n".join(report)


def _read_lines(index: Index, defaults: Defaults, unread: _Unread) -> list[Line]:
    """The lines in use must all be read. A later one may have no page, or no release yet."""
    lines = []
    for cuda in defaults.cudas:
        lines.append(read_line(index, cuda, defaults.min_python))
        if not lines[-1].releases:
            page = f"{index.url}{cuda_tag(cuda)}/torch/"
            raise MatrixError(f"{page} lists no torch wheel for CUDA {cuda}")
    with unread.trying("New CUDA lines"):
        for cuda in sorted(cuda for cuda in find_lines(index) if cuda > defaults.cudas[-1]):
            with unread.trying(f"CUDA {cuda}"):
                lines.append(read_line(index, cuda, defaults.min_python))
    return lines


def _merge(old: Releases, lines: list[Line]) -> Releases:
    new = {release: row for line in lines for release, row in line.releases.items()}
    read = {release.cuda for release in new}
    return {release: row for release, row in old.items() if release.cuda not in read} | new


def _read_arch_lists(lines: list[Line], builds: Builds, unread: _Unread) -> None:
    for build, wheel in (sample for line in lines for sample in line.samples.items()):
        if not (known := builds.get(build, BuildFacts())).is_read_from_wheel:
            with unread.trying(f"The GPUs of {build}"):
                if found := read_build(wheel):
                    builds[build] = BuildFacts(known.is_on_pypi, True, found[1])


def _read_pypi(settings: Settings) -> None:
    """Looks only past the newest known build, since the older releases lack one for good."""
    builds, listed = settings.builds, list(list_torch(pypi(), "torch/", None))
    for platform in (LINUX, LINUX_AARCH64):
        known = [b.torch for b in builds if builds[b].is_on_pypi and b.platform == platform]
        samples = {minor(each.version): each.wheel for each in listed if each.platform == platform}
        newest = max(known, default=min(minor(release.torch) for release in settings.releases))
        for torch in (torch for torch in samples if torch > newest):
            if found := read_build(samples[torch]):
                builds[Build(found[0], torch, platform)] = BuildFacts(True, True, found[1])


def _lock_headers(settings: Settings, folder: Path, unread: _Unread) -> list[str]:
    """Downloads each of PyPI's builds in the grid that has no hash yet, to spare users that."""
    known, added = known_hashes(folder), []
    wheels = {(w.version, w.platform): w.wheel for w in list_torch(pypi(), "torch/", None)}
    for (cuda, torch), platform in (
        (row, p) for row in settings.rows for p in (LINUX, LINUX_AARCH64)
    ):
        build, wheel = f"{torch} {cuda} {platform}", wheels.get((torch, platform))
        if wheel and build not in known and settings.builds.cuda_on_pypi(platform, torch) == cuda:
            with unread.trying(f"The headers of {wheel.filename}"):
                remember(folder, line := f"{build} {hash_of_sdk(replace(wheel, cuda=cuda))}")
                added.append(f"+ {line}")
    return [*added, f"{folder / LOCK_FILE} was rewritten"] if added else []
