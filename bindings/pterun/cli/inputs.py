"""Decides which array of the given files is which input of a method."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pterun
from pterun.cli import files, terminal

# np.savez calls its positional arguments arr_0, arr_1 and so on.
_NUMBERED = re.compile(r"(?P<word>in|input|arr)_?(?P<number>\d+)")


class InputFile(NamedTuple):
    path: Path
    name: str | None = None

    @staticmethod
    def parse(text: str) -> InputFile:
        name, _, path = text.partition("=")
        is_named = name and path and not os.path.exists(text) and not os.path.dirname(name)
        return InputFile(Path(path), name) if is_named else InputFile(Path(text))


class _Matcher:
    def __init__(self, metadata: pterun.MethodMeta) -> None:
        self._metadata = metadata
        self._placed: dict[int, Any] = {}
        # The arrays that go by their order, each with its key if that says what it is meant for.
        self._queue: list[tuple[Any, str | None]] = []

    def add(self, file: InputFile) -> None:
        loaded = files.read_arrays(file.path, self._choose_keys)
        if isinstance(loaded, dict):
            if file.name:
                raise self._error(f"{file.path} is an .npz, so its keys name its arrays")
            for key, array in loaded.items():
                self._add_array(array, self._index(key), None if _NUMBERED.fullmatch(key) else key)
        elif file.name:
            if (index := self._index(file.name)) is None:
                raise self._error(f"no input is called {file.name!r}")
            self._add_array(loaded, index)
        else:
            # Where the order cannot say, the file's name may.
            index = self._named(file.path.stem) if self._metadata.needs_names else None
            self._add_array(loaded, index)

    def inputs(self) -> list[Any]:
        arrays = dict(self._placed)
        for index, (array, key) in zip(self._open_places(), self._queue, strict=True):
            name = self._metadata.input_names[index]
            if name and key:
                raise self._error(f"no input is called {key!r}")
            if name and self._metadata.needs_names:
                raise self._error(
                    "arrays in order could be swapped here; name them, in an .npz or as "
                    f"{name}=FILE.npy"
                )
            arrays[index] = array

        def value(index: int, declared: pterun.ValueInfo) -> Any:
            if index not in arrays:
                return declared.example
            return arrays[index] if declared.tensor or np.ndim(arrays[index]) else arrays[index][()]

        return [value(*pair) for pair in enumerate(self._metadata.inputs)]

    def _open_places(self) -> list[int]:
        """The inputs that the queue is for. Those that are no tensors may be left out."""
        declared = self._metadata.inputs
        rest = [index for index in range(len(declared)) if index not in self._placed]
        tensors = [index for index in rest if declared[index].tensor]
        for places in (tensors, [i for i in rest if declared[i].kind != "None"], rest):
            if len(places) == len(self._queue):
                return places
        names = self._metadata.input_names
        keys = [key for _, key in self._queue if key]
        if keys and len(self._queue) > sum(not names[index] for index in rest) and any(names):
            raise self._error(f"no input is called {' or '.join(map(repr, keys))}")
        if self._placed and not self._queue:
            missing = (terminal.label(f"input {index}", names[index]) for index in tensors)
            raise self._error(f"the input files lack {' and '.join(missing)}")
        count = len(self._placed) + len(self._queue)
        raise pterun.InputError(f"the input files hold {count} arrays, but {self._metadata}")

    def _choose_keys(self, keys: list[str]) -> list[str]:
        """Beside numbered keys, only the names of inputs count."""
        numbers = {key: int(m["number"]) for key in keys if (m := _NUMBERED.fullmatch(key))}
        named = [key for key in keys if key not in numbers and self._named(key) is not None]
        return named + sorted(numbers, key=numbers.__getitem__) if numbers else keys

    def _add_array(self, array: Any, index: int | None, key: str | None = None) -> None:
        if index is None:
            self._queue.append((array, key))
        elif index in self._placed:
            label = terminal.label(f"input {index}", self._metadata.input_names[index])
            raise self._error(f"the input files give {label} twice")
        else:
            self._placed[index] = array

    def _index(self, key: str) -> int | None:
        """The input that a key stands for, if that does not depend on the order."""
        index, match = self._named(key), _NUMBERED.fullmatch(key)
        if index is None and match and match["word"] != "arr" and self._metadata.needs_names:
            index = int(match["number"])
            if index >= len(self._metadata.inputs):
                raise self._error(f"there is no input {index} for the key {key!r}")
        return index

    def _named(self, key: str) -> int | None:
        """The entry "ids" of the first argument has the name "0.ids", and answers to both."""
        names = {i: name for i, name in enumerate(self._metadata.input_names) if name}
        found = [i for i, name in names.items() if name == key] or [
            i for i, name in names.items() if re.sub(r"^\d+\.", "", name) == key
        ]
        if len(found) > 1:
            raise self._error(f"{key!r} could be any of the inputs {found}")
        return found[0] if found else None

    def _error(self, problem: str) -> pterun.InputError:
        return pterun.InputError(f"{problem}; the method is {self._metadata}")


def read_inputs(given: Sequence[InputFile], metadata: pterun.MethodMeta) -> list[Any]:
    """The method's inputs in the file's order. An array with no axes may stand for a number."""
    matcher = _Matcher(metadata)
    for file in given:
        matcher.add(file)
    return matcher.inputs()
