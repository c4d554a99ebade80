"""Retrying and resuming: pages, whole files, ranges, torch and sources."""

import base64
import email.utils
import hashlib
import io
import random
import socket
import subprocess
import time
import zipfile

import pytest
from making import commit, read, sdist
from unreliable import PART, Unreliable

from wheelmatrix import index_client, retrying
from wheelmatrix.errors import MatrixError
from wheelmatrix.index_client import Index
from wheelmatrix.recipe.source import Source
from wheelmatrix.remote_file import RemoteFile
from wheelmatrix.sources.fetch import fetch
from wheelmatrix.torch_wheel import TorchWheel

DATA, OTHER = (random.Random(seed).randbytes(20 * PART) for seed in (0, 1))
BREAKS = ["cut", "reset", "stall"]
FAILURES = ["drop", 408, 429, 500, 502, 503, 504, *BREAKS]
RESUMED = f"bytes={PART}-"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that would have been slept."""
    monkeypatch.delenv(retrying.RETRIES_VARIABLE, raising=False)
    monkeypatch.setattr(index_client, "TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(retrying, "sleep", (waits := []).append)
    return waits


@pytest.fixture
def download(server):
    def download(file, **options):
        server.pages["/file"] = file
        result = Index(server.url).download(f"{server.url}/file", got := io.BytesIO(), **options)
        assert result.sha256 == sha256(got.getvalue())
        return got.getvalue()

    return download


@pytest.mark.parametrize("fault", [*FAILURES, "chunked cut"])
def test_a_page_is_read_whole(server, fault):
    names = [f"demo-{number}.tar.gz" for number in range(100)]
    page = Unreliable(server.listing(names).encode(), fault, kind="text/html")
    server.pages["/demo/"] = page
    assert list(Index(server.url).page("demo/").links) == names
    assert [headers["Accept"] for headers in page.requests] == ["text/html"] * 2


@pytest.mark.parametrize("version", ["ETag", "Last-Modified"])
@pytest.mark.parametrize("fault", BREAKS)
def test_a_file_goes_on_from_where_it_broke(download, fault, version):
    assert download(file := Unreliable(DATA, fault, 503, version=version)) == DATA
    assert file.ranges == [None, RESUMED, RESUMED]


def test_tries_that_get_further_are_not_counted(download, waits):
    assert download(Unreliable(DATA, *["cut"] * 20)) == DATA
    assert len(waits) == 19
    assert max(waits) <= 1


@pytest.mark.parametrize("fault", ["whole", "misplaced"])
def test_a_server_that_does_not_resume(download, fault):
    assert download(Unreliable(DATA, "cut", fault)) == DATA


def test_starting_over_is_no_progress(download):
    with pytest.raises(MatrixError, match=r"cut off after 1000 bytes \(tried 7 times\)"):
        download(Unreliable(DATA, *["whole cut"] * 20))


@pytest.mark.parametrize("version", ["ETag", "Last-Modified", None])
@pytest.mark.parametrize("later", [OTHER, OTHER * 2, OTHER[:10]], ids=["same", "longer", "shorter"])
def test_parts_of_two_files_are_never_joined(download, later, version):
    assert download(Unreliable(DATA, "cut", "change", later=later, version=version)) == later


def test_a_known_hash_allows_resuming_where_the_server_names_no_version(download):
    assert download(file := Unreliable(DATA, "cut", version=None), sha256=sha256(DATA)) == DATA
    assert file.ranges == [None, RESUMED]


@pytest.mark.parametrize("first", ["cut", "unsized cut"])
def test_a_wrong_hash_that_a_break_may_explain_gets_one_more_download(download, first):
    file = Unreliable(OTHER, first, "change", later=DATA, version=None)
    assert download(file, sha256=sha256(DATA)) == DATA


def test_a_wrong_hash_after_no_break_gets_none(download):
    assert download(file := Unreliable(OTHER), sha256=sha256(DATA)) == OTHER
    assert len(file.requests) == 1


def test_the_limit_counts_all_parts(download):
    with pytest.raises(MatrixError, match="it is over"):
        download(Unreliable(DATA, *["cut"] * 20), max_bytes=2 * PART)


def test_waits_double_and_end(download, waits, capsys):
    with pytest.raises(MatrixError, match=r"HTTP 503 .* \(tried 7 times\)"):
        download(Unreliable(DATA, *[503] * 7))
    assert [2**n / 2 <= wait <= 2**n for n, wait in enumerate(waits)] == [True] * 6
    assert capsys.readouterr().err.count("; trying again in ") == 6


def test_the_server_may_ask_for_a_longer_wait(download, waits):
    asked = ["soon", "40", email.utils.formatdate(time.time() + 90, usegmt=True), "9" * 400]
    assert download(Unreliable(DATA, *((429, {"Retry-After": text}) for text in asked))) == DATA
    assert waits[0] <= 1
    assert waits[1:] == [40, pytest.approx(85, abs=5), retrying.LONGEST_WAIT_SECONDS]


@pytest.mark.parametrize("status", [400, 401, 403, 404, 410, 501])
def test_a_refusal_is_final(download, waits, status):
    kind = {403: index_client.ForbiddenError, 404: index_client.NotFoundError}.get(status)
    with pytest.raises(kind or MatrixError, match=f"HTTP {status}"):
        download(Unreliable(DATA, status))
    assert not waits


def test_a_closed_port_is_waited_for_only_if_the_index_has_answered(server, waits):
    server.pages["/"] = "an index"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        index, url = Index(server.url), f"http://127.0.0.1:{closed.getsockname()[1]}/file"
        with pytest.raises(MatrixError, match="refused"):
            index.read(url)
        assert not waits
        index.page()
        with pytest.raises(MatrixError, match="tried 7 times"):
            index.read(url)


@pytest.mark.parametrize(
    ("text", "message"),
    [("0", "Unavailable$"), (" 1 ", "tried 2 times"), ("-1", "must be a whole number")],
)
def test_the_number_of_retries_can_be_set(download, monkeypatch, text, message):
    monkeypatch.setenv(retrying.RETRIES_VARIABLE, text)
    with pytest.raises(MatrixError, match=message):
        download(Unreliable(DATA, 503, 503))


def test_each_try_gives_the_password_to_the_index_alone(server, capsys):
    moved = Unreliable(b"", *[(302, {"Location": "/file"})] * 3)
    server.pages |= {"/moved": moved, "/file": (file := Unreliable(DATA, "cut", 503))}
    assert Index(server.url.replace("//", "//me:secret@")).read(f"{server.url}/moved") == DATA
    password = "Basic " + base64.b64encode(b"me:secret").decode()
    assert [headers["Authorization"] for headers in moved.requests] == [password] * 3
    assert [headers["Authorization"] for headers in file.requests] == [None] * 3
    assert file.ranges == [None, RESUMED, RESUMED]
    assert "secret" not in capsys.readouterr().err


@pytest.mark.parametrize("fault", [*FAILURES, "whole cut", "misplaced cut"])
def test_a_range_asks_only_for_what_it_lacks(server, fault):
    server.pages["/file"] = file = Unreliable(DATA, "", fault)
    remote = RemoteFile(Index(server.url), f"{server.url}/file")
    remote.seek(5)
    assert remote.read(5000) == DATA[5:5005]
    assert file.ranges[1:] == ["bytes=5-5004", f"bytes={5 + PART * (fault in BREAKS)}-5004"]


@pytest.fixture
def torch(server):
    def torch(*faults, later=DATA):
        def wheel(library):
            with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
                archive.writestr("torch/version.py", "")
                archive.writestr("library", library)
                archive.writestr("rest", bytes(5 << 20))
            return data.getvalue()

        server.pages["/torch"] = file = Unreliable(wheel(DATA), *faults, later=wheel(later))
        location = f"{server.url}/torch#sha256={sha256(file.data)}"
        return TorchWheel("torch.whl", location, None, Index(server.url))

    return torch


def test_torch_is_read_in_parts_or_whole_through_every_failure(torch):
    faults = [each for fault in FAILURES for each in (fault, "cut")]
    with torch(*faults).open() as archive:
        assert archive.read("library") == DATA
    with torch(*faults).whole() as local, local.open() as archive:
        assert archive.read("library") == DATA


@pytest.mark.parametrize(
    ("later", "message"), [(OTHER, "Bad CRC"), (OTHER * 2, "it changed")], ids=["same", "longer"]
)
def test_a_torch_that_is_replaced_midway_is_refused(torch, server, later, message):
    with pytest.raises(MatrixError, match=message), torch(later=later).open() as archive:  # noqa: PT012
        server.pages["/torch"].faults = ["", "change"]
        archive.read("rest")
        archive.read("library")
    with (
        pytest.raises(MatrixError, match="but its index lists"),
        torch("cut", "change", later=later).whole(),
    ):
        pass


@pytest.mark.parametrize("kind", ["pypi", "archive"])
def test_a_source_is_resumed(pypi, tmp_path, kind):
    data, digest = sdist(files := {"a.cu": DATA.hex()})
    page = Unreliable(b'<a href="/demo-1.0.tar.gz">sdist</a>', 503, kind="text/html")
    file = Unreliable(data, "reset", 429, version=None)
    pypi.pages |= {"/simple/demo/": page, "/demo-1.0.tar.gz": file}
    location = "demo-1.0.tar.gz" if kind == "pypi" else f"{pypi.url}/demo-1.0.tar.gz"
    assert fetch(Source(kind, location, digest), tmp_path, tmp_path / "out") == digest
    assert read(tmp_path / "out") == files
    assert file.ranges == [None, RESUMED, RESUMED]


@pytest.mark.parametrize("fault", ["drop", 429, 503, *BREAKS, 404])
def test_a_clone_is_tried_again(server, tmp_path, monkeypatch, waits, fault):
    monkeypatch.setenv("GIT_HTTP_LOW_SPEED_LIMIT", str(PART))
    monkeypatch.setenv("GIT_HTTP_LOW_SPEED_TIME", "2")
    pin = commit(repository := tmp_path / "repository", {"a.cu": "one"}, "v1")
    subprocess.run(["git", "-C", repository, "update-server-info"], check=True)
    for path in filter(lambda path: path.is_file(), (repository / ".git").rglob("*")):
        server.pages[f"/{path.relative_to(repository / '.git')}"] = path.read_bytes()
    refs = (
        server.pages["/info/refs"] + "".join(f"{pin}\trefs/tags/{n}\n" for n in range(30)).encode()
    )
    server.pages["/info/refs?service=git-upload-pack"] = Unreliable(refs, fault)
    source = Source("git", f"{server.url}/", pin)
    if fault == 404:
        with pytest.raises(MatrixError, match="not found"):
            fetch(source, tmp_path, tmp_path / "out")
    else:
        assert fetch(source, tmp_path, tmp_path / "out") == pin
        assert read(tmp_path / "out") == {"a.cu": "one"}
    assert len(waits) == (fault != 404)
