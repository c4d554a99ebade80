"""Printing text that came from a file."""

import re


def escaped(text: str) -> str:
    """Names come from the file, so they must not reach the terminal as control codes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def without_controls(text: str) -> str:
    """A model's words keep their lines, tabs and joined emoji, but cannot steer the terminal."""
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda code: escaped(code[0]), text)


def label(head: str, name: str | None) -> str:
    """As in "input 1 (mask)"."""
    return f"{head} ({escaped(name)})" if name else head
