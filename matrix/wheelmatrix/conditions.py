"""The `if` of a package file: `torch >= 2.9 and platform != windows or cuda == 13`."""

import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from wheelmatrix.axes import Platform, parse_cuda, parse_platform, parse_torch

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_TERM = re.compile(rf"(platform|cuda|torch)\s*({'|'.join(_OPERATORS)})\s*([\"']?)([\w.]+)\3")


@dataclass(frozen=True)
class Where:
    """All that a recipe may depend on."""

    platform: Platform
    cuda: Version | None
    torch: Version | None


Condition = Callable[[Where], bool]


def _parse_term(text: str, axes: Collection[str]) -> Condition:
    if not (match := _TERM.fullmatch(text.strip())):
        examples = "torch >= 2.9, cuda == 13 or platform != windows"
        raise ValueError(f"{text.strip()!r} is not a condition; write it like {examples}")
    axis, sign, _, value = match.groups()
    compare = _OPERATORS[sign]
    if axis not in axes:
        raise ValueError(f"one wheel of this package serves every {axis}, so it cannot ask for one")
    if axis == "platform":
        if sign not in ("==", "!="):
            raise ValueError("platforms have no order; use == or !=")
        platform = parse_platform(value)
        return lambda where: compare(where.platform, platform)
    parse = parse_cuda if axis == "cuda" else parse_torch
    wanted = (int(value),) if len(value) < 3 and value.isdecimal() else parse(value).release
    # Only as many parts count as were written, so 2.9 stands for each of its patches.
    return lambda where: compare(getattr(where, axis).release[: len(wanted)], wanted)


def parse_condition(text: str, axes: Collection[str]) -> Condition:
    """`and` binds more tightly than `or`. Raises ValueError."""
    alternatives = [
        [_parse_term(term, axes) for term in re.split(r"\sand\s", alternative)]
        for alternative in re.split(r"\sor\s", text)
    ]
    return lambda where: any(all(term(where) for term in terms) for terms in alternatives)
