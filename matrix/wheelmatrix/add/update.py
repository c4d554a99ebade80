"""Carries a package's edits over to the draft of a new version.

The old version is drafted once more. Whatever differs between the two drafts is then applied to the
user's files, so their comments and order stay. Where both changed one thing, the user's stays.
"""

import io
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

_ABSENT = object()
# These name the new version, whatever the user had made of them.
_ALWAYS_NEW = ("version", "source")


def _read(path: Path) -> tuple[Any, Any]:
    """As text, to compare; and with its comments, to edit."""
    plain = yaml.load(data := path.read_bytes(), yaml.BaseLoader)
    return plain, _editor().load(data)


def _editor() -> YAML:
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 100
    return editor


def _merge_list(
    old: list[Any], new: list[Any], new_items: Any, own: list[Any], edited: Any
) -> None:
    for index in reversed(range(len(own))):
        if own[index] in old and own[index] not in new:
            del own[index], edited[index]
    for index, item in enumerate(new):
        if item not in old and item not in own:
            before = next((each for each in reversed(new[:index]) if each in own), _ABSENT)
            place = 0 if before is _ABSENT else own.index(before) + 1
            own.insert(place, item)
            edited.insert(place, new_items[index])


def _merge(old: Any, new: Any, new_keys: Any, own: Any, edited: Any, path: str) -> Iterator[str]:
    """For mappings. Yields the keys that both have changed."""
    for key in dict.fromkeys([*new, *old]):
        was, now, mine = (keys.get(key, _ABSENT) for keys in (old, new, own))
        if not path and key in _ALWAYS_NEW:
            edited[key] = new_keys[key]
        elif now in (was, mine):
            continue
        elif isinstance(mine, dict) and isinstance(now, dict):
            was = was if isinstance(was, dict) else {}
            yield from _merge(was, now, new_keys[key], mine, edited[key], f"{path}{key}.")
        elif isinstance(edited.get(key), CommentedSeq) and _is_list(was) and _is_list(now):
            was, now = ([] if each is _ABSENT else each for each in (was, now))
            _merge_list(was, now, new_keys.get(key), mine, edited[key])
            if not mine and key not in new:
                del edited[key]
        elif mine != was:
            yield f"{path}{key}"
        elif now is _ABSENT:
            del edited[key]
        else:
            edited[key] = new_keys[key]


def _is_list(value: object) -> bool:
    return value is _ABSENT or isinstance(value, list)


def _heading(path: Path) -> str:
    return path.read_text("utf-8").partition("\nname:")[0] + "\n"


def _merge_files(old: Path, new: Path, own: Path) -> Iterator[str]:
    def contents(path: Path) -> bytes | None:
        return path.read_bytes() if path.is_file() else None

    names = {path.relative_to(top) for top in (old, new) for path in top.glob("overlay/**/*")}
    for name in sorted(names):
        was, now, mine = (contents(top / name) for top in (old, new, own))
        if now in (was, mine):
            continue
        if mine != was:
            yield name.as_posix()
        elif now is None:
            (own / name).unlink()
        else:
            (own / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(new / name, own / name)


def carry_over(old: Path, new: Path, own: Path) -> list[str]:
    """Changes the package's folder `own` as the drafts' folders differ. Returns notes."""
    (was, _), (now, new_keys), (mine, edited) = (_read(f / "package.yml") for f in (old, new, own))
    clashes = [*_merge(was, now, new_keys, mine, edited, ""), *_merge_files(old, new, own)]
    if any(path.is_file() for path in own.glob("overlay/**/*")) and "overlay" in mine:
        edited.setdefault("overlay", mine["overlay"])
    _editor().dump(edited, text := io.StringIO())
    old_heading, new_heading = (_heading(folder / "package.yml") for folder in (old, new))
    (own / "package.yml").write_text(text.getvalue().replace(old_heading, new_heading, 1), "utf-8")
    return [f"the new version changes {name}, and so did you; yours is kept" for name in clashes]
