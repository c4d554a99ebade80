"""Compares a release's file formats with the pinned one's, from which the readers are made."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_XNNPACK = "backends/xnnpack/serialization"
# Each schema that a release may have, and the one that pterun reads its files with.
_SCHEMAS = {
    "schema/program.fbs": "schema/program.fbs",
    "schema/scalar_type.fbs": "schema/scalar_type.fbs",
    "extension/flat_tensor/serialize/flat_tensor.fbs": (
        "extension/flat_tensor/serialize/flat_tensor.fbs"
    ),
    f"{_XNNPACK}/schema.fbs": f"{_XNNPACK}/runtime_schema.fbs",
    f"{_XNNPACK}/runtime_schema.fbs": f"{_XNNPACK}/runtime_schema.fbs",
}
# The parts of the formats that no schema has: headers, versions and flags.
_CONSTANTS = {
    "exir/_serialize/_program.py": "EXPECTED_MAGIC",
    "exir/version.py": "EXECUTORCH_SCHEMA_VERSION",
    "extension/flat_tensor/serialize/serialize.py": "EXPECTED_MAGIC|_FLAT_TENSOR_VERSION",
    f"{_XNNPACK}/xnnpack_graph_serialize.py": "EXPECTED_MAGIC",
    "backends/xnnpack/utils/xnnpack_constants.py": r"XNN_(?:VALUE_)?FLAG_\w+",
}


class _Member(NamedTuple):
    name: str
    # What must be equal for a reader: a field's type and default, or the name of a choice.
    meaning: str


def _read(root: Path, name: str) -> str:
    path = root / "executorch" / name
    return path.read_text("utf-8") if path.exists() else ""


def _fields(body: str) -> dict[int, _Member]:
    fields = {}
    for position, text in enumerate(filter(None, body.split(";"))):
        name, _, meaning = re.sub(r"\(.*\)", "", text).partition(":")
        number = re.search(r"\bid:(\d+)", text.partition("(")[2])
        fields[int(number[1]) if number else position] = _Member(name, meaning)
    return fields


def _choices(body: str, number: int) -> dict[int, _Member]:
    choices = {}
    for text in filter(None, body.split(",")):
        meaning, _, stated = text.partition("=")
        number = int(stated, 0) if stated else number
        choices[number] = _Member(meaning.partition(":")[0], meaning)
        number += 1
    return choices


def _definitions(schema: str) -> dict[str, dict[int, _Member]]:
    """The members of each table, enum and union, by the number that a file knows them by."""
    definitions = {}
    pattern = r"\b(table|struct|enum|union)\s+(\w+)[^{]*\{([^}]*)\}"
    for kind, name, spaced in re.findall(pattern, re.sub(r"//.*", "", schema)):
        body = re.sub(r"\s", "", spaced)
        is_choice = kind in ("enum", "union")
        definitions[name] = _choices(body, int(kind == "union")) if is_choice else _fields(body)
    return definitions


def _identifiers(root: Path) -> set[str]:
    pattern = r'^file_identifier "(.*)"'
    return {found for name in _SCHEMAS for found in re.findall(pattern, _read(root, name), re.M)}


def _lacking_members(theirs: str, ours: str) -> Iterator[str]:
    known = _definitions(ours)
    for name, members in _definitions(theirs).items():
        for number, member in members.items():
            own = known.get(name, {}).get(number)
            if own and own.meaning == member.meaning:
                continue
            subject = "XNNPACK node " if name == "XNodeUnion" else f"schema member {name}."
            yield f"{subject}{member.name}" + (
                f": number {number} is {member.meaning}, but ours is {own.meaning}" if own else ""
            )


def _constants(root: Path, name: str) -> set[str]:
    pattern = rf"^\s*({_CONSTANTS[name]})(?::.*?)? = (\S+)"
    return {f"{key} = {value}" for key, value in re.findall(pattern, _read(root, name), re.M)}


def lacking(root: Path, pinned: Path) -> list[str]:
    found = [f"file identifier {name}" for name in _identifiers(root) - _identifiers(pinned)]
    for theirs, ours in _SCHEMAS.items():
        found += _lacking_members(_read(root, theirs), _read(pinned, ours))
    for name in _CONSTANTS:
        added = _constants(root, name) - _constants(pinned, name)
        found += [f"constant {text}, in {name}" for text in added]
    return sorted(set(found))


def absent(root: Path) -> list[str]:
    """The files that would be compared if the release had them."""
    return [name for name in [*_SCHEMAS, *_CONSTANTS] if not _read(root, name)]
