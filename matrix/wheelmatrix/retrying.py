"""When to try a download again, and how long to wait."""

import os
import random
import sys
from collections.abc import Callable
from time import sleep
from typing import TypeVar

from wheelmatrix.errors import MatrixError

RETRIES_VARIABLE = "WHEELMATRIX_RETRIES"
LONGEST_WAIT_SECONDS = 120
_DEFAULT_RETRIES = 6

_Result = TypeVar("_Result")


class TransientError(MatrixError):
    """A failure that another try may not meet. `wait` is the seconds that the server asks for."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


def _allowed_retries() -> int:
    text = os.environ.get(RETRIES_VARIABLE, "").strip() or str(_DEFAULT_RETRIES)
    if not text.isdecimal():
        raise MatrixError(f"{RETRIES_VARIABLE} must be a whole number, but is {text!r}")
    return int(text)


def retrying(attempt: Callable[[], _Result], progress: Callable[[], int] = int) -> _Result:
    """Calls `attempt` until it returns. A try that takes `progress` further resets the count."""
    allowed, retries, furthest = _allowed_retries(), 0, 0
    while True:
        try:
            return attempt()
        except TransientError as error:
            if progress() > furthest:
                retries, furthest = 0, progress()
            if retries == allowed:
                tries = f" (tried {retries + 1} times)" if retries else ""
                raise MatrixError(f"{error}{tries}") from None
            # Jobs that failed together should not all come back together.
            backoff = 2 ** min(retries, 10) * random.uniform(0.5, 1)
            wait = min(max(backoff, error.wait), LONGEST_WAIT_SECONDS)
            print(f"wheelmatrix: {error}; trying again in {wait:.0f} s", file=sys.stderr)
        sleep(wait)
        retries += 1
