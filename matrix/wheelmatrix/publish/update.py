"""Changes an index so that it is whole at every moment.

Each file is written aside and then renamed into place, and always before whatever refers to it.
"""

import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from wheelmatrix.errors import MatrixError
from wheelmatrix.publish import catalog as catalog_file
from wheelmatrix.publish.catalog import FILES, Catalog, parse_files_url
from wheelmatrix.publish.entries import complete, new_entry
from wheelmatrix.publish.finder import finder_page
from wheelmatrix.publish.pages import EVERYTHING, pages
from wheelmatrix.publish.placement import place
from wheelmatrix.verify import Gate, Report
from wheelmatrix.wheel_name import WheelName


@dataclass
class Outcome:
    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    # Those of the added that serve no cell of the grid, and so are in no channel.
    unplaced: list[str] = field(default_factory=list)
    # If there are any, the index was left as it was.
    refused: list[Report] = field(default_factory=list)


def publish(
    wheels: Sequence[Path],
    folder: Path,
    gate: Gate,
    skip_existing: bool = False,
    files_url: str | None = None,
) -> Outcome:
    """Adds all of the wheels or none. Waits while another process is doing so.

    With `skip_existing`, other bytes under a published name are passed over and not refused.
    With `files_url`, the pages link to the new wheels there, and the folder gets no copy.
    """
    stored_at = "" if files_url is None else parse_files_url(files_url)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            staging = folder / ".staging"
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                return _Update(folder, staging, gate, stored_at).run(wheels, skip_existing)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise MatrixError(f"cannot use {error.filename or folder}: {error.strerror}") from None


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _identity(filename: str) -> object:
    """Equal for names that installers cannot tell apart."""
    name = WheelName.parse(filename)
    return name.project, name.version, name.build, name.tags


class _Update:
    def __init__(self, folder: Path, staging: Path, gate: Gate, stored_at: str) -> None:
        self._folder, self._staging, self._gate = folder, staging, gate
        self._stored_at = stored_at
        self._catalog = Catalog.read(folder)
        self._names = {_identity(filename): filename for filename in self._catalog.wheels}
        self._metadata: dict[str, bytes] = {}  # Of the wheels that are staged.
        if not (folder / catalog_file.FILE).exists():
            for path in (folder / "index.html", folder / EVERYTHING, *folder.glob("cu*/torch*")):
                if path.exists():
                    raise MatrixError(f"{path} would be overwritten, and is not this program's")

    def run(self, wheels: Sequence[Path], skip_existing: bool) -> Outcome:
        outcome = Outcome()
        for path in wheels:
            self._stage(path, skip_existing, outcome)
        if outcome.refused:
            return Outcome(refused=outcome.refused)
        for filename, entry in self._catalog.wheels.items():
            if entry.requires is None:
                complete(entry, self._folder / FILES / filename)

        for filename, metadata in self._metadata.items():
            self._move(self._staging / filename, f"{FILES}/{filename}")
            self._write(f"{FILES}/{filename}.metadata", metadata)
        place(self._catalog, self._gate.packages, self._gate.settings)
        self._write(catalog_file.FILE, self._catalog.dump().encode())
        for page, text in (*pages(self._catalog), ("index.html", finder_page(self._catalog))):
            self._write(page, text.encode())
        outcome.unplaced = [name for name in outcome.added if not self._catalog.wheels[name].cells]
        return outcome

    def _stage(self, path: Path, skip_existing: bool, outcome: Outcome) -> None:
        filename = self._names.setdefault(_identity(path.name), path.name)
        entry, stored = self._catalog.wheels.get(filename), self._folder / FILES / filename
        is_there = entry and (entry.stored_at or stored.exists() or filename in self._metadata)
        if entry and is_there and (skip_existing or _sha256(path) == entry.sha256):
            return outcome.unchanged.append(filename)
        # It is the copy that is verified, so that a wheel cannot change on its way in.
        copy = Path(shutil.copyfile(path, self._staging / filename))
        digest = _sha256(copy)
        published = entry.sha256 if entry else _sha256(stored) if stored.exists() else digest
        if published != digest:
            report = Report(path.name)
            message = f"{filename} is already published with other bytes; give this a new version"
            report.fault("published", message)
        else:
            report = self._gate.verify(copy)
        if report.status != "ok":
            return outcome.refused.append(report)

        is_planned = WheelName.parse(filename).package_among(self._gate.packages) is not None
        added = self._catalog.wheels[filename] = new_entry(copy, digest, report, is_planned)
        if entry:
            added.is_planned, added.cells = entry.is_planned, entry.cells
        if self._stored_at:
            added.stored_at = self._stored_at
            copy.unlink()
        else:
            self._metadata[filename] = report.metadata
        return outcome.added.append(filename)

    def _write(self, name: str, data: bytes) -> None:
        """A file that has not changed keeps its time, so that uploads can skip it."""
        if not (self._folder / name).exists() or (self._folder / name).read_bytes() != data:
            (self._staging / "next").write_bytes(data)
            self._move(self._staging / "next", name)

    def _move(self, source: Path, name: str) -> None:
        with source.open("r+b") as file:
            os.fsync(file.fileno())
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        source.replace(self._folder / name)
