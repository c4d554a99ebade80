"""The one error, and help with wording it."""

import difflib
from collections.abc import Iterable


class MatrixError(Exception):
    """Bad input, or something that could not be read. The message is for the user."""


def choices(given: str, known: Iterable[object]) -> str:
    """What to write in place of `given`: the closest known value, if any is, and then all."""
    names = [str(value) for value in known]
    closest = difflib.get_close_matches(given.lower(), names, n=1, cutoff=0.7)
    return f"{f'did you mean {closest[0]}? ' if closest else ''}Known: {', '.join(names)}"
