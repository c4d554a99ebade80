"""The kinds of value that several keys of a recipe take. Parsers raise ValueError."""

import posixpath
import re

from packaging.requirements import Requirement

from wheelmatrix.fields import Field


def paths(fields: dict[str, Field], key: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(fields[key].words(parse_path))) if key in fields else ()


def parse_line(text: str) -> str:
    if not text or not text.isprintable():
        raise ValueError(f"{text!r} must be one line of text")
    return text


def parse_path(text: str) -> str:
    path = posixpath.normpath(parse_line(text).replace("\\", "/"))
    if path.startswith("/") or path.partition("/")[0] == ".." or ":" in path:
        raise ValueError(f"{text!r} must be a relative path that stays inside its folder")
    return path


def parse_module(text: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*", text, re.ASCII):
        raise ValueError(f"{text!r} is not a module's name; write it like package._C")
    return text


def parse_requirement(text: str) -> Requirement:
    try:
        return Requirement(parse_line(text))
    except ValueError:
        raise ValueError(
            f"{text!r} is not a requirement; write each on a line, like - numpy>=1.24"
        ) from None


def parse_count(text: str, most: int) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= most:
        raise ValueError(f"must be a whole number from 1 to {most}")
    return int(text)
