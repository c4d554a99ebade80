"""Keeps what setup.py did to its copy of the source, since the build will not run it."""

import filecmp
import os
import shutil
import stat
from dataclasses import dataclass, field
from pathlib import Path

from wheelmatrix.add.recording import Recording


@dataclass
class Changes:
    # Files that the source lacks.
    added: set[str] = field(default_factory=set)
    symlinks: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _is_unchanged(path: Path, original: Path) -> bool:
    if path.is_symlink():
        return original.is_symlink() and original.readlink() == path.readlink()
    return (
        original.is_file()
        and not (path.stat().st_mode ^ original.stat().st_mode) & stat.S_IXUSR
        and filecmp.cmp(path, original, shallow=False)
    )


def write_overlay(recording: Recording, overlay: Path) -> Changes:
    changes = Changes()
    for folder, subfolders, names in os.walk(recording.root):
        subfolders[:] = [name for name in subfolders if name != ".git"]
        for path in sorted(Path(folder, name) for name in (*subfolders, *names)):
            name = path.relative_to(recording.root).as_posix()
            is_file_or_link = path.is_file() or path.is_symlink()
            if not is_file_or_link or _is_unchanged(path, recording.original / name):
                continue
            if not path.is_symlink():
                (overlay / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, overlay / name)
                if not (recording.original / name).exists():
                    changes.added.add(name)
            elif not (target := recording.inside(str(path))) or not path.exists():
                changes.notes.append(f"the link {name} is not made: it leads out of the source")
            elif Path(name).is_relative_to(target):
                changes.notes.append(f"the link {name} is not made: it leads to a folder above it")
            elif recording.will_exist(target):
                changes.symlinks[name] = target
    return changes
