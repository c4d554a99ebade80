"""Between nested Python values and a method's flat lists."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pterun.errors import InputError

if TYPE_CHECKING:
    from pterun._native import Tree


def leaves(tree: Tree) -> Iterator[int]:
    if isinstance(tree, int):
        yield tree
    else:
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(child)


def fill(tree: Tree, values: Sequence[Any]) -> Any:
    """The tree with `values[i]` in the place of each leaf i."""
    if isinstance(tree, int):
        return values[tree]
    if isinstance(tree, dict):
        return {key: fill(child, values) for key, child in tree.items()}
    return type(tree)(fill(child, values) for child in tree)


def is_nested(value: object) -> bool:
    return isinstance(value, (tuple, list, Mapping)) or dataclasses.is_dataclass(value)


class Flattener:
    """Collects the inputs of one call. Those that are left out stay None."""

    def __init__(self, method: str, kinds: Sequence[str]) -> None:
        self._method, self._kinds = method, kinds
        self.inputs: list[Any] = [None] * len(kinds)

    def add(self, tree: Tree, value: Any, path: str) -> None:
        if isinstance(tree, int):
            self.inputs[tree] = value
        elif isinstance(tree, dict):
            self.add_entries(tree, self._entries(tree, value, path), f"{path}.")
        elif isinstance(value, (tuple, list)) and len(value) == len(tree):
            for position, child in enumerate(tree):
                self.add(child, value[position], f"{path}.{position}")
        else:
            is_sequence = isinstance(value, (tuple, list))
            found = f"has {len(value)} items" if is_sequence else _of_type(value)
            raise InputError(
                f"{self._method}: argument {path} {found}, "
                f"but must be a list or a tuple of {len(tree)}"
            )

    def add_entries(
        self, tree: dict[str | int, Tree], entries: Mapping[Any, Any], prefix: str
    ) -> None:
        def listed(keys: Any) -> str:
            return f"[{', '.join(f'{prefix}{key}' for key in keys)}]"

        if unknown := [key for key in entries if key not in tree]:
            raise InputError(
                f"{self._method}: was not exported with {listed(unknown)}; it takes {listed(tree)}"
            )
        if missing := [key for key in tree if key not in entries and self._is_needed(tree[key])]:
            raise InputError(
                f"{self._method}: the call lacks {listed(missing)}; it takes {listed(tree)}"
            )
        for key, value in entries.items():
            self.add(tree[key], value, f"{prefix}{key}")

    def _is_needed(self, tree: Tree) -> bool:
        return any(self._kinds[index] != "None" for index in leaves(tree))

    def _entries(self, tree: dict[str | int, Tree], value: Any, path: str) -> Mapping[Any, Any]:
        if isinstance(value, Mapping):
            return value
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            # The exporter drops the fields that are None.
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {key: item for key, item in fields.items() if item is not None or key in tree}
        raise InputError(
            f"{self._method}: argument {path} {_of_type(value)}, "
            f"but must be a dict with the keys {list(tree)}"
        )


def _of_type(value: object) -> str:
    return f"is of type {type(value).__name__}"
