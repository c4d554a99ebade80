"""The keys of the fast recipe, from a recording of setup.py; or why it will not do."""

import shutil
from collections.abc import Iterator
from email.message import Message
from pathlib import Path

from wheelmatrix.add.files import FileKeys
from wheelmatrix.add.overlay import write_overlay
from wheelmatrix.add.recording import Recording, note_on
from wheelmatrix.add.translate import Translator
from wheelmatrix.sources import metadata
from wheelmatrix.verify.report import some_of

_OVERLAY = "overlay"
_MOST_VARIABLES = 20


def why_not_fast(recording: Recording, translator: Translator) -> str | None:
    facts = recording.facts
    if facts["uses_cython"]:
        return "it builds with Cython"
    for command in facts["commands_that_work"]:
        return f"it has a {command} command of its own"
    if facts["has_libraries"]:
        return "it has setup() build libraries"
    return next(iter(translator.obstacles), None)


def why_nothing_is_compiled(recording: Recording) -> str:
    if recording.facts["extensions"]:
        return "none of the sources that its setup.py names can be compiled"
    advice = "It may build by other means, which --recipe own runs"
    if recording.unset:
        names = ", ".join(recording.unset[:_MOST_VARIABLES])
        advice = f"It reads {names}; if it needs one, give that as --env NAME=VALUE"
    return f"its setup.py names no source to compile. {advice}."


def translation_notes(recording: Recording, translator: Translator) -> Iterator[str]:
    facts = recording.facts
    for note, names in translator.notes.items():
        yield note if len(names) == len(facts["extensions"]) else f"{', '.join(names)}: {note}"
    for command in facts["own_commands"]:
        yield f"its own {command} command is not run; check whether the wheel needs what it does"
    if facts["has_libraries"]:
        yield "the libraries of setup() are left out; add their sources to the extensions"
    yield from map(note_on, recording.withheld)
    if guessed := facts["guessed"]:
        yield f"it uses {some_of(guessed)}, for which it was given a dummy"
    for name in facts["denied"]:
        yield f"it asks whether there is a {name}, and was told that there is none"


def _licenses(recording: Recording) -> list[str]:
    at_the_root = (str(recording.root / name) for name in metadata.find_licenses(recording.root))
    names = [*at_the_root, *metadata.find_licenses(recording.project), *recording.facts["licenses"]]
    return sorted(set(filter(None, map(recording.inside, names))))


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


def file_keys(
    recording: Recording, shipped: Message, folder: Path, scratch: Path
) -> tuple[dict[str, object], list[str]]:
    """Writes the overlay into the draft's `folder`. Returns keys and notes."""
    changes = write_overlay(recording, overlay := folder / _OVERLAY)
    if not shipped:
        overlay.mkdir(exist_ok=True)
        (overlay / "PKG-INFO").write_text(recording.facts["pkg_info"], "utf-8")
        changes.added.add("PKG-INFO")
    shutil.copytree(recording.original, built := scratch / "built", symlinks=True)
    if overlay.exists():
        shutil.copytree(overlay, built, dirs_exist_ok=True)
    files = FileKeys(recording)
    keys = {
        "overlay": _OVERLAY if overlay.exists() else None,
        "symlinks": changes.symlinks,
        "licenses": _licenses(recording),
        **files.keys(built, changes.added),
        "entry_points": _entry_points(recording.facts["entry_points"]),
    }
    notes = [*changes.notes, *files.notes]
    if not keys["licenses"]:
        notes.append("the source has no licence file, so the wheels will have none")
    return keys, notes
