"""Reads YAML as it was typed: every value stays text, so 3.10 is not 3.1, and keeps its line."""

import re
import shlex
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn, TypeVar

import yaml

from wheelmatrix.errors import MatrixError, choices

MAX_FILE_BYTES = 64 * 1024

T = TypeVar("T")


@dataclass(frozen=True)
class Field:
    """A value in a file. Each method returns it in one form, or fails with its place."""

    path: Path
    key: str
    node: yaml.Node
    # What an `if` may come to. None where there can be no `if`.
    judge: Callable[[str], tuple[bool, ...]] | None = None
    # Whether each `if` takes both of its branches, as when a file is checked.
    is_for_every_cell: bool = True

    def fail(self, message: str) -> NoReturn:
        key = f" {self.key}:" if self.key else ""
        raise MatrixError(f"{self.path}:{self.node.start_mark.line + 1}:{key} {message}")

    @property
    def is_blank(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode) and self.node.value in ("", "~", "null")

    def switch(self) -> bool | None:
        """For a key that takes a mapping, or else true or false."""
        return self.boolean() if isinstance(self.node, yaml.ScalarNode) else None

    def outcomes(self) -> tuple[bool, ...]:
        return self.value(self.judge) if self.judge else self.fail("cannot have an `if` here")

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            self.fail("must be a single value")
        return str(self.node.value).strip()

    def value(self, parse: Callable[[str], T]) -> T:
        return self._parse(self.text(), parse)

    def boolean(self) -> bool:
        text = self.text().lower()
        if text not in ("true", "yes", "on", "false", "no", "off"):
            self.fail(f"is {self.text()!r}, but must be true or false")
        return text in ("true", "yes", "on")

    def items(self) -> list["Field"]:
        """A list's items, with each `if` replaced by its branch. Anything else is a list of one."""
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node]
        found = []
        for item in (replace(self, node=node) for node in nodes):
            if not (self.judge and isinstance(item.node, yaml.MappingNode)):
                found.append(item)
                continue
            parts = item.record(required=["if"], optional=["then", "else"])
            for outcome in parts["if"].outcomes():
                if branch := parts.get("then" if outcome else "else"):
                    found += replace(branch, judge=None).items()
        return found

    def values(self, parse: Callable[[str], T]) -> tuple[T, ...]:
        """A YAML list, or words split by spaces, semicolons or commas. Repeats count once."""
        # An alias can repeat one long item thousands of times.
        items = {id(item.node): item for item in self.items()}.values()
        words = [(item, word) for item in items for word in re.findall(r"[^\s;,]+", item.text())]
        if not words:
            self.fail("is empty; give at least one value, or leave the key out")
        return tuple(dict.fromkeys(item._parse(word, parse) for item, word in words))

    def words(self, parse: Callable[[str], T]) -> tuple[T, ...]:
        """A YAML list, or one line split as a shell would. Order, repeats and commas stay."""
        if not isinstance(self.node, yaml.ScalarNode):
            return tuple(item.value(parse) for item in self.items())
        return tuple(self._parse(word, parse) for word in self.value(_split))

    def mapping(self, parse_key: Callable[[str], T]) -> dict[T, "Field"]:
        found: dict[T, Field] = {}
        lines: dict[T, int] = {}
        for key_field, field in self._entries():
            if (key := key_field.value(parse_key)) in found:
                key_field.fail(f"duplicate key; line {lines[key]} sets it too. Keep one of them")
            found[key], lines[key] = field, key_field.node.start_mark.line + 1
        return found

    def record(
        self,
        required: Collection[str] = (),
        optional: Collection[str] = (),
        hints: dict[str, str] | None = None,
    ) -> dict[str, "Field"]:
        """A mapping with known keys. One with a blank value counts as absent."""

        def check(key: str) -> str:
            if key not in required and key not in optional:
                hint = (hints or {}).get(key) or choices(key, [*required, *optional])
                raise ValueError(f"unknown key; {hint}")
            return key

        fields = {key: field for key, field in self.mapping(check).items() if not field.is_blank}
        for key in required:
            if key not in fields:
                self.fail(f"the key {key} is missing; add it with a value")
        return fields

    def _entries(self) -> Iterator[tuple["Field", "Field"]]:
        if not isinstance(self.node, yaml.MappingNode):
            self.fail("must be lines of `key: value`, with a space after each colon")
        for key_node, node in self.node.value:
            name = replace(self, node=key_node).text()
            key = f"{self.key}.{name}" if self.key else name
            yield replace(self, key=key, node=key_node), replace(self, key=key, node=node)

    def _parse(self, text: str, parse: Callable[[str], T]) -> T:
        try:
            return parse(text)
        except ValueError as error:
            self.fail(str(error))


def _split(line: str) -> list[str]:
    return shlex.split(line.replace("\\", "\\\\"))  # A backslash is part of a path.


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            contents = file.read(limit + 1)
    except OSError as error:
        raise MatrixError(f"cannot read {path}: {error.strerror}") from None
    if len(contents) > limit:
        raise MatrixError(f"{path} is larger than the limit of {limit // 1024} KiB")
    return contents


def read_yaml(path: Path, may_be_empty: bool = False) -> Field:
    contents = read_bytes(path, MAX_FILE_BYTES)
    try:
        root = yaml.compose(contents, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; use spaces, not tabs" if "\\t" in str(error.problem) else ""
        if (place := contents.find("\N{NO-BREAK SPACE}".encode())) >= 0:
            hint += f"; line {len(contents[: place + 1].splitlines())} has a non-breaking space"
        problem = ", ".join(part for part in (error.context, error.problem) if part)
        raise MatrixError(f"{path}:{line}: not valid YAML: {problem}{hint}") from None
    except yaml.YAMLError as error:
        reason = str(error).splitlines()[0]
        raise MatrixError(f"{path}: not valid text: {reason}; save it as UTF-8") from None
    except RecursionError:
        raise MatrixError(f"{path}: not valid YAML: it is nested too deeply") from None
    if root is None and not may_be_empty:
        raise MatrixError(f"{path} is empty")
    return Field(path, "", root or yaml.MappingNode("", []))
