"""Puts a source's files into a new folder."""

import hashlib
import os
import re
import shutil
import stat
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from packaging.utils import parse_sdist_filename

from wheelmatrix.errors import MatrixError
from wheelmatrix.index_client import Index, pypi
from wheelmatrix.recipe.source import Source
from wheelmatrix.retrying import TransientError, retrying

MAX_BYTES = 2 << 30
MAX_FILES = 200_000
_NOT_SOURCE = (".git", ".hg", "__pycache__", ".venv", ".tox")
# git tells why it failed only in words.
_PASSING_GIT_FAILURE = re.compile(
    r"returned error: (408|429|5\d\d)|RPC failed; (curl|HTTP (408|429|5))|early EOF|Empty reply"
    r"|unexpected disconnect|Connection reset|timed out|too slow|transfer closed|bytes missing"
    r"|non-properly terminated|Connection was reset|expected flush after"
)
# Left to itself, git waits for ever. A server may be silent for minutes while it packs.
_GIT_STALL = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "300"}


def _not_source(folder: str, names: list[str]) -> list[str]:
    """Also Bazel's links to its outputs, and links that lead nowhere."""
    return [
        path.name
        for path in (Path(folder, name) for name in names)
        if path.name in _NOT_SOURCE
        or (path.is_symlink() and (path.name.startswith("bazel-") or not path.exists()))
    ]


def fetch(source: Source, base: Path, folder: Path) -> str:
    """Paths start from `base`. Returns the hash or commit, which a source without a pin lacks."""
    try:
        if source.kind == "folder":
            shutil.copytree(base / source.location, folder, ignore=_not_source)
            return ""
        if source.kind == "git":
            return retrying(lambda: _try_to_clone(source, base, folder))
        with tempfile.TemporaryFile() as file:
            digest = _download(source, base, file)
            if source.pin not in ("", digest):
                raise MatrixError(f"the source's sha256 is {digest}, not {source.pin}")
            _unpack(file, folder)
        return digest
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise MatrixError(f"cannot get the source: {error}") from None


def _download(source: Source, base: Path, file: IO[bytes]) -> str:
    if source.kind == "pypi":
        index, project = pypi(), parse_sdist_filename(source.location)[0]
        if not (url := index.page(f"{project}/").links.get(source.location)):
            raise MatrixError(f"{index.url}{project}/ does not list {source.location}")
    elif "://" in source.location:
        index = Index(source.location)
        url = index.url.rstrip("/") + "".join(source.location.partition("?")[1:])
    else:
        with (base / source.location).open("rb") as local:
            return _copy(local, file)
    return index.download(url, file, source.pin or None, MAX_BYTES).sha256


def _copy(origin: IO[bytes], file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while block := origin.read(1 << 20):
        digest.update(block)
        file.write(block)
        if file.tell() > MAX_BYTES:
            raise MatrixError(f"the source is larger than the limit of {MAX_BYTES >> 30} GiB")
    return digest.hexdigest()


def _check_size(sizes: Iterable[int]) -> None:
    total = 0
    for count, size in enumerate(sizes, 1):
        if (total := total + size) > MAX_BYTES or count > MAX_FILES:
            limits = f"{MAX_BYTES >> 30} GiB or {MAX_FILES:,} files"
            raise MatrixError(f"the source expands past the limit of {limits}")


def _unpack(file: IO[bytes], folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (root := Path(scratch, "all")).mkdir()
        file.seek(0)
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        if is_zip:
            with zipfile.ZipFile(file) as zipped:
                _check_size(entry.file_size for entry in zipped.infolist())
                for entry in zipped.infolist():
                    path = Path(zipped.extract(entry, root))
                    if (entry.external_attr >> 16) & stat.S_IXUSR:
                        path.chmod(0o755)
        else:
            with tarfile.open(fileobj=file) as archive:
                _check_size(member.size for member in archive)
                archive.extractall(root, filter="data")
        top = list(root.iterdir())
        (top[0] if len(top) == 1 and top[0].is_dir() else root).rename(folder)


def git(*arguments: str | Path) -> str:
    environment = _GIT_STALL | os.environ | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    try:
        result = subprocess.run(
            ["git", "-c", "core.autocrlf=false", *arguments],
            env=environment,
            capture_output=True,
            errors="replace",
        )
    except OSError as error:
        raise MatrixError(f"cannot run git: {error.strerror}") from None
    if result.returncode:
        kind = TransientError if _PASSING_GIT_FAILURE.search(result.stderr) else MatrixError
        raise kind(f"git failed: {result.stderr.strip()}")
    return result.stdout.strip()


def mark_commit(source: Source, folder: Path) -> None:
    """The least for which `git rev-parse HEAD` answers, as many a setup.py asks."""
    if source.kind == "git":
        for name in ("objects", "refs"):
            (folder / ".git" / name).mkdir(parents=True)
        (folder / ".git/HEAD").write_text(f"{source.pin}\n")


def _try_to_clone(source: Source, base: Path, folder: Path) -> str:
    try:
        return _clone(source, base, folder)
    except TransientError:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _clone(source: Source, base: Path, folder: Path) -> str:
    """Submodules come too, at the commits that it records."""
    local = base / source.location
    origin = str(local.resolve()) if local.is_dir() else source.location
    git("clone", "--no-checkout", "--filter=blob:none", "--", origin, folder)
    wanted = source.pin or "HEAD"
    # A branch other than the default has only a remote's name so far.
    branches = git("-C", folder, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes")
    wanted = f"origin/{wanted}" if source.pin in branches.split() else wanted
    commit = git("-C", folder, "rev-parse", "--verify", "--end-of-options", f"{wanted}^{{commit}}")
    git("-C", folder, "checkout", "--detach", commit)
    git("-C", folder, "submodule", "update", "--init", "--recursive")
    for record in sorted(folder.rglob(".git"), reverse=True):
        shutil.rmtree(record) if record.is_dir() else record.unlink()
    return commit
