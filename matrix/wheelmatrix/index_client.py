"""Reading the pages and files of a package index (PEP 503)."""

import base64
import contextlib
import email.utils
import http.client
import io
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from html.parser import HTMLParser
from typing import IO, NamedTuple

import truststore
from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from wheelmatrix.download import Download, Downloaded, RangeError
from wheelmatrix.errors import MatrixError
from wheelmatrix.retrying import TransientError

MAX_PAGE_BYTES = 64 * 1024 * 1024
MAX_FILE_BYTES = 16 << 30
TIMEOUT_SECONDS = 30
_BROKEN_CONNECTION = (
    ConnectionAbortedError,
    ConnectionResetError,
    BrokenPipeError,
    TimeoutError,
    http.client.BadStatusLine,
    http.client.IncompleteRead,
    ssl.SSLEOFError,
)


class PublishedWheel(NamedTuple):
    filename: str
    name: str
    version: Version
    tags: frozenset[Tag]


def parse_wheels(filenames: Iterable[str]) -> list[PublishedWheel]:
    """Those of the files that have a wheel's name."""
    wheels = []
    for filename in filenames:
        try:
            name, version, _, tags = parse_wheel_filename(filename)
        except ValueError:
            continue
        wheels.append(PublishedWheel(filename, name, version, tags))
    return wheels


class NotFoundError(MatrixError):
    """The server answered that there is no such page."""


class ForbiddenError(MatrixError):
    """The server refused. A bucket does so for a missing file too."""


@dataclass
class Page:
    # From the last part of each link's path, a file or a project, to its whole address.
    links: dict[str, str] = field(default_factory=dict)
    yanked: set[str] = field(default_factory=set)
    text: list[str] = field(default_factory=list)
    has_form: bool = False


class _PageParser(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.page, self._url = Page(), url

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.page.has_form |= tag == "form"
        if tag == "a" and (href := dict(attrs).get("href")):
            path = href.partition("#")[0].partition("?")[0].rstrip("/")
            name = urllib.parse.unquote(path.rpartition("/")[2])
            if "data-yanked" in dict(attrs):
                self.page.yanked.add(name)
            with contextlib.suppress(ValueError):
                self.page.links[name] = urllib.parse.urljoin(self._url, href)

    def handle_data(self, data: str) -> None:
        self.page.text += data.split()


def _seconds_to_wait(retry_after: str) -> float:
    """The header is a number of seconds or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0


def _refusal(url: str, error: urllib.error.HTTPError) -> MatrixError:
    message = f"cannot read {url}: HTTP {error.code} {error.reason}"
    if error.code in (408, 429) or (error.code >= 500 and error.code not in (501, 505)):
        return TransientError(message, _seconds_to_wait(error.headers.get("Retry-After", "")))
    kinds = {403: ForbiddenError, 404: NotFoundError, 416: RangeError}
    return kinds.get(error.code, MatrixError)(message)


class Index:
    """An index at an http(s) URL. A user and password in the URL never appear in messages."""

    def __init__(self, url: str) -> None:
        try:
            parts = urllib.parse.urlsplit(url)
        except ValueError as error:
            raise MatrixError(f"the index's address is not a URL: {error}") from None
        credentials, _, host = parts.netloc.rpartition("@")
        self.url = f"{parts.scheme}://{host}{parts.path.rstrip('/')}/"
        self._credentials = urllib.parse.unquote(credentials)
        self._has_answered = False
        if parts.scheme not in ("http", "https") or not host:
            raise MatrixError("the index's address must start with http:// or https://")

    @contextlib.contextmanager
    def open(self, url: str, headers: Mapping[str, str]) -> Iterator[http.client.HTTPResponse]:
        """One try at any address that it links to. Only its own host is given the password."""
        try:
            if not url.startswith(("http://", "https://")):
                raise ValueError("it is not an http(s) address")
            request = urllib.request.Request(url, headers={"User-Agent": "wheelmatrix", **headers})
            if self._credentials and url.split("/")[:3] == self.url.split("/")[:3]:
                token = base64.b64encode(self._credentials.encode()).decode()
                request.add_unredirected_header("Authorization", f"Basic {token}")
            # The machine's certificates, which a relocated Python would not find by itself.
            trust = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            with urllib.request.urlopen(
                request, timeout=TIMEOUT_SECONDS, context=trust
            ) as response:
                self._has_answered = True
                yield response
        except urllib.error.HTTPError as error:
            error.close()
            raise _refusal(url, error) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            kind = TransientError if self._may_pass(error) else MatrixError
            raise kind(f"cannot read {url}: {getattr(error, 'reason', None) or error}") from None

    def _may_pass(self, error: Exception) -> bool:
        if not isinstance(error, urllib.error.URLError):
            return isinstance(error, _BROKEN_CONNECTION)
        # No connection was made. If none ever was, the address is wrong or the machine offline.
        is_down = self._has_answered and not isinstance(error.reason, ssl.SSLError)
        return is_down or isinstance(error.reason, _BROKEN_CONNECTION)

    def download(
        self, url: str, file: IO[bytes], sha256: str | None = None, max_bytes: int = MAX_FILE_BYTES
    ) -> Downloaded:
        """Retries and resumes. The caller compares the result with `sha256`."""
        return Download(url, partial(self.open, url), file, max_bytes, sha256).run()

    def read(self, url: str) -> bytes:
        """A file that is no larger than a page."""
        self.download(url, body := io.BytesIO(), max_bytes=MAX_PAGE_BYTES)
        return body.getvalue()

    def page(self, path: str = "") -> Page:
        url, body, html = self.url + path, io.BytesIO(), {"Accept": "text/html"}
        reply = Download(
            url, lambda headers: self.open(url, {**html, **headers}), body, MAX_PAGE_BYTES, None
        ).run()
        parser, content_type = _PageParser(reply.url), reply.content_type or "text/html"
        if "html" not in content_type:
            raise MatrixError(f"cannot read {url}: it is {content_type}, not an index's HTML")
        parser.feed(body.getvalue().decode("utf-8", "replace"))
        parser.close()
        return parser.page


# The current folder may be a stranger's source, so nothing is imported from it.
_ASK_PIP = """
import sys
sys.path = list(filter(None, sys.path))
from pip._internal.commands import create_command
print(create_command("download").parse_args([])[0].index_url)
"""


@cache
def pypi() -> Index:
    """PyPI, or the mirror that pip's settings put in its place."""
    asked = subprocess.run([sys.executable, "-c", _ASK_PIP], capture_output=True, text=True)
    if asked.returncode:
        raise MatrixError(f"cannot ask pip for its index: {asked.stdout}{asked.stderr}".strip())
    return Index(asked.stdout.strip())
