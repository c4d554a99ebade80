"""Downloads a whole file, going on from where a connection broke."""

import hashlib
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from http.client import HTTPResponse
from typing import IO, NamedTuple

from wheelmatrix.errors import MatrixError
from wheelmatrix.retrying import TransientError, retrying

# One try, with these headers.
Request = Callable[[Mapping[str, str]], AbstractContextManager[HTTPResponse]]


class RangeError(MatrixError):
    """The server answered that the file has no such range."""


class Downloaded(NamedTuple):
    # After redirects.
    url: str
    content_type: str | None
    sha256: str


def served_range(reply: HTTPResponse) -> tuple[int, int] | None:
    """Where a partial answer starts, and the size of the whole file."""
    served = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("Content-Range", ""))
    return (int(served[1]), int(served[2])) if served and reply.status == 206 else None


def _version(reply: HTTPResponse) -> dict[str, str]:
    """The headers that change with the file's bytes. A weak ETag need not."""
    values = {name: reply.headers.get(name, "") for name in ("ETag", "Last-Modified")}
    return {name: value for name, value in values.items() if value and not value.startswith("W/")}


class Download:
    """Fills a file that can be rewound. `sha256` is what the caller will hold the result to."""

    def __init__(
        self, url: str, request: Request, file: IO[bytes], max_bytes: int, sha256: str | None
    ) -> None:
        self._url, self._request, self._file = url, request, file
        self._max_bytes, self._expected = max_bytes, sha256
        self._start_over()

    def run(self) -> Downloaded:
        result = retrying(self._try, self._file.tell)
        # It may be parts of two files, or have ended early where no size was given.
        if self._expected not in (None, result.sha256) and (self._is_joined or self._size is None):
            self._start_over()
            result = retrying(self._try, self._file.tell)
        self._file.flush()
        return result

    def _start_over(self, reply: HTTPResponse | None = None) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._digest, self._is_joined = hashlib.sha256(), False
        self._size = reply.length if reply else None
        self._version = _version(reply) if reply else {}

    def _try(self) -> Downloaded:
        # Parts are joined only if a change of the file between them would be noticed.
        done = self._file.tell()
        can_resume = done and self._size and (self._version or self._expected)
        if can_resume and (result := self._resume(done)):
            return result
        with self._request({}) as reply:
            if reply.status == 206:
                raise MatrixError(f"cannot read {self._url}: the server sends only a part of it")
            self._start_over(reply)
            return self._receive(reply)

    def _resume(self, done: int) -> Downloaded | None:
        """None if what the server has does not continue what came before."""
        try:
            with self._request({"Range": f"bytes={done}-"}) as reply:
                if reply.status != 206:
                    self._start_over(reply)
                elif served_range(reply) == (done, self._size) and _version(reply) == self._version:
                    self._is_joined = True
                else:
                    return None
                return self._receive(reply)
        except RangeError:
            return None

    def _receive(self, reply: HTTPResponse) -> Downloaded:
        # read() would drop what it had when a connection stalls or is reset.
        while block := reply.read1(1 << 20):
            self._digest.update(block)
            self._file.write(block)
            if self._file.tell() > self._max_bytes:
                limit = f"{self._max_bytes >> 20:,} MiB"
                raise MatrixError(f"cannot read {self._url}: it is over {limit}")
        if (done := self._file.tell()) < (self._size or 0):
            raise TransientError(f"cannot read {self._url}: it is cut off after {done} bytes")
        return Downloaded(reply.url, reply.headers.get("Content-Type"), self._digest.hexdigest())
