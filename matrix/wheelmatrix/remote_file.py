"""Reads parts of a file of an index, with range requests."""

import io
from typing import IO, Any

from wheelmatrix.download import served_range
from wheelmatrix.errors import MatrixError
from wheelmatrix.index_client import Index
from wheelmatrix.retrying import TransientError, retrying

_BYTES_PER_REQUEST = 4 << 20


def open_remote(index: Index, url: str) -> IO[bytes]:
    """For zipfile, whose checksums catch a file that changes and keeps its size."""
    return io.BufferedReader(RemoteFile(index, url), _BYTES_PER_REQUEST)


class RemoteFile(io.RawIOBase):
    def __init__(self, index: Index, url: str) -> None:
        self._index, self._url, self._position, self._size = index, url, 0, 0
        self._read(0, 1)

    def _read(self, start: int, count: int) -> bytearray:
        data = bytearray()
        retrying(lambda: self._read_rest(start, count, data), lambda: len(data))
        return data

    def _read_rest(self, start: int, count: int, data: bytearray) -> None:
        first, failure = start + len(data), f"cannot read {self._url}"
        with self._index.open(self._url, {"Range": f"bytes={first}-{start + count - 1}"}) as reply:
            if not (served := served_range(reply)) or served[0] != first:
                # One that has served a range before may lack the file in its cache for a moment.
                kind = TransientError if self._size else MatrixError
                raise kind(f"{failure}: the server does not serve ranges of a file")
            if self._size not in (0, served[1]):
                raise MatrixError(f"{failure}: it changed while it was being read")
            self._size = served[1]
            while len(data) < count:
                if not (block := reply.read1(count - len(data))):
                    raise TransientError(f"{failure}: it is cut off")
                data += block

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if (count := min(len(buffer), self._size - self._position)) <= 0:
            return 0
        buffer[:count] = self._read(self._position, count)
        self._position += count
        return count
