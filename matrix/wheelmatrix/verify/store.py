"""Keeps the requirements that pip installed for one wheel, so that the next wheel can link them.

pip takes no notice of what a target folder holds. So it is offered a stand-in for each kept
package: a wheel with its metadata and no files. It still resolves each wheel's requirements, and
the files are linked in wherever it chose a stand-in.
"""

import os
import re
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from csv import reader
from dataclasses import dataclass
from pathlib import Path

_MARKER = "STAND_IN"
# Of two wheels with one version and tag, pip takes that with the higher build number.
_BUILD = "9" * 12


def _recorded(info: Path) -> dict[str, str]:
    """The hash of each file of an installed package, by its path from the target folder."""
    with (info / "RECORD").open(encoding="utf-8", newline="") as file:
        # pip moves scripts and data into the target after it has recorded them.
        rows = {re.sub(r"^(\.\./)+", "", row[0]): row[1] for row in reader(file) if row[1:]}
    inside = (name for name in rows if not Path(name).anchor and ".." not in Path(name).parts)
    return {name: rows[name] for name in inside if (info.parent / name).is_file()}


def _link(names: Iterable[str], origin: Path, destination: Path) -> None:
    """Files that are there already stay. A symbolic link would give a library another $ORIGIN."""
    for name in names:
        if not (path := destination / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(origin / name, path)
            except OSError:
                shutil.copy2(origin / name, path)


def _stamps(folder: Path, names: Iterable[str]) -> dict[str, tuple[int, int]]:
    statuses = {name: (folder / name).stat() for name in names}
    return {name: (status.st_size, status.st_mtime_ns) for name, status in statuses.items()}


@dataclass(frozen=True)
class _Kept:
    stand_in: Path
    folder: Path
    stamps: dict[str, tuple[int, int]]


class Store:
    def __init__(self, folder: Path, tag: str) -> None:
        """`tag` is the one that pip likes best for the Python and platform."""
        self._folder, self._tag = folder, tag
        self._kept: dict[str, _Kept] = {}
        self.stand_ins = folder / "stand-ins"
        self.stand_ins.mkdir()

    def stand_in(self, project: str) -> Path | None:
        return next(self.stand_ins.glob(f"{project}-*"), None)

    def forget_changed(self) -> None:
        """An import may have written to a file that is shared."""
        for name, kept in list(self._kept.items()):
            if _stamps(kept.folder, kept.stamps) != kept.stamps:
                shutil.rmtree(self._kept.pop(name).folder)
                kept.stand_in.unlink()

    def exchange(self, site: Path, pinned: str | None) -> None:
        """Keeps what is new in pip's target folder, and gives its stand-ins their files.

        What came from a path or URL is not what an index has, so of that only `pinned` is kept.
        """
        infos = sorted(site.glob("*.dist-info"))
        chosen = [info for info in infos if info.name in self._kept and (info / _MARKER).exists()]
        new = {i: _recorded(i) for i in infos if i not in chosen and (i / "RECORD").exists()}
        hashes = defaultdict(set)
        for files in new.values():
            for name, digest in files.items():
                hashes[name].add(digest)
        for info, files in new.items():
            is_direct = (info / "direct_url.json").exists()
            is_wanted = not is_direct or info.name.partition("-")[0] == pinned
            is_overwritten = any(len(hashes[name]) > 1 for name in files)
            if is_wanted and not is_overwritten and info.name not in self._kept:
                self._keep(info, files)
        for info in chosen:
            shutil.rmtree(info)
            _link(self._kept[info.name].stamps, self._kept[info.name].folder, site)

    def _keep(self, info: Path, files: Iterable[str]) -> None:
        project, _, version = info.stem.rpartition("-")
        stand_in = (
            self.stand_ins / f"{project.replace('-', '_')}-{version}-{_BUILD}-{self._tag}.whl"
        )
        _link(files, info.parent, folder := self._folder / info.name)
        with zipfile.ZipFile(stand_in, "w") as wheel:
            for name, contents in {
                "METADATA": (info / "METADATA").read_bytes(),
                "RECORD": b"",
                "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {self._tag}\n".encode(),
                _MARKER: b"",
            }.items():
                wheel.writestr(f"{info.name}/{name}", contents)
        self._kept[info.name] = _Kept(stand_in, folder, _stamps(folder, files))
