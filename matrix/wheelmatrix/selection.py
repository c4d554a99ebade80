"""Narrowing a plan by the command line's filters."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from packaging.utils import canonicalize_name

from wheelmatrix.axes import names_release, parse_cuda, parse_platform, parse_python, parse_torch
from wheelmatrix.errors import MatrixError, choices
from wheelmatrix.grid import Cell

# Filter: (a cell's value, whether a typed word names that value).
FILTERS: dict[str, tuple[Callable[[Cell], Any], Callable[[str, Any], bool]]] = {
    "package": (
        lambda cell: cell.package.name,
        lambda word, name: canonicalize_name(word) == canonicalize_name(name),
    ),
    "platform": (lambda cell: cell.platform, lambda word, value: parse_platform(word) == value),
    "cuda": (lambda cell: cell.cuda, lambda word, value: parse_cuda(word) == value),
    "torch": (lambda cell: cell.torch, lambda word, value: names_release(parse_torch(word), value)),
    "python": (lambda cell: cell.python, lambda word, value: parse_python(word) == value),
}


def select(cells: list[Cell], given: Mapping[str, Sequence[str]]) -> list[Cell]:
    """The cells that match every filter. Each value of a filter must match some cell."""
    earlier: list[str] = []
    for name, (value_of, names) in FILTERS.items():
        if not given.get(name):
            continue
        words = [word for text in given[name] for word in re.findall(r"[^\s,]+", text) or [""]]
        known = list(dict.fromkeys(value for cell in cells if (value := value_of(cell))))
        chosen = []
        for word in words:
            try:
                matches = [value for value in known if names(word, value)]
            except ValueError:
                matches = []
            if not matches:
                raise MatrixError(_no_match(name, word, known, earlier))
            chosen += matches
        cells = [cell for cell in cells if value_of(cell) in chosen]
        earlier.append(f"--{name} {','.join(words)}")
    return cells


def left_out(every: list[Cell], chosen: list[Cell], packages: Sequence[str]) -> list[str]:
    """The packages that --package names and that have no chosen cell."""
    named = select(every, {"package": packages}) if packages else []
    return sorted({cell.package.name for cell in named} - {cell.package.name for cell in chosen})


def _no_match(name: str, word: str, known: list[Any], earlier: list[str]) -> str:
    message = f"no cell matches --{name} {word or repr(word)}"
    if earlier:
        message += f" with {' '.join(earlier)}"
    if not known:
        return f"{message}; a package with `cuda: false` has no {name} axis"
    if name == "platform" and word == "linux_aarch64":
        message += ", since a package has Arm cells only if build_matrix.platforms lists it"
    return f"{message}; {choices(word, known if name == 'platform' else sorted(known))}"
