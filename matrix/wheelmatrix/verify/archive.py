"""Reading a wheel's zip file, within limits."""

import base64
import hashlib
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from wheelmatrix.errors import MatrixError

MAX_FILES = 200_000
MAX_BYTES = 16 << 30
# Past SMALL_BYTES, a wheel may expand to this many times its size. Real ones stay under ten.
MAX_RATIO = 100
SMALL_BYTES = 256 << 20
MAX_TEXT_BYTES = 64 << 20
_CHUNK = 1 << 20


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for encryption and for unknown compression.
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise MatrixError(
            f"cannot read {what}: {getattr(error, 'strerror', '') or error}"
        ) from None


class Archive:
    """Nothing is ever written under a name that the archive chose."""

    def __init__(self, path: Path) -> None:
        with _reading(str(path)):
            size = path.stat().st_size
            if not path.is_file():
                raise ValueError("it is not a file")
            self._zip = zipfile.ZipFile(path)
        self._entries = self._zip.infolist()
        self.sizes = {e.filename: e.file_size for e in self._entries if e.filename[-1:] != "/"}
        total = sum(entry.file_size for entry in self._entries)
        limit = min(MAX_BYTES, max(SMALL_BYTES, MAX_RATIO * size))
        if len(self._entries) > MAX_FILES:
            raise MatrixError(f"it has {len(self._entries)} files, past the limit of {MAX_FILES}")
        if total > limit:
            raise MatrixError(
                f"it expands to {total >> 20} MiB, past its limit of {limit >> 20} MiB"
            )
        if any(
            e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in self._entries
        ):
            # zipfile does not bound what the others expand to in memory.
            raise MatrixError("it uses a compression other than deflate")

    def close(self) -> None:
        self._zip.close()

    def misplaced(self) -> Iterator[tuple[str, str]]:
        """The names that an installer must not be given, each with the reason."""
        for name, count in Counter(entry.filename for entry in self._entries).items():
            if re.search(r"^$|^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)", name):
                yield name, "escapes the folder that the wheel is installed in"
            elif count > 1 and name in self.sizes:
                yield name, f"is in the archive {count} times"

    def is_executable(self, name: str) -> bool:
        return bool(self._zip.getinfo(name).external_attr >> 16 & 0o111)

    def head(self, name: str, count: int) -> bytes:
        with _reading(name), self._zip.open(name) as file:
            return file.read(count)

    def read(self, name: str) -> bytes:
        if self.sizes[name] > MAX_TEXT_BYTES:
            raise MatrixError(f"{name} is past the limit of {MAX_TEXT_BYTES >> 20} MiB")
        return self.head(name, self.sizes[name] + 1)

    def _chunks(self, name: str) -> Iterator[bytes]:
        with _reading(name), self._zip.open(name) as file:
            while chunk := file.read(_CHUNK):
                yield chunk

    def copy(self, name: str, to: IO[bytes]) -> None:
        with _reading(name):
            to.writelines(self._chunks(name))
            to.flush()

    def digest(self, name: str, algorithm: str = "sha256") -> str:
        """As RECORD writes it."""
        digest = hashlib.new(algorithm)
        for chunk in self._chunks(name):
            digest.update(chunk)
        return base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
