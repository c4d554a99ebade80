"""What the argument of `add` names."""

import contextlib
import os
import re
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename
from packaging.version import Version

from wheelmatrix.errors import MatrixError, choices
from wheelmatrix.index_client import NotFoundError, pypi
from wheelmatrix.recipe.source import Source

_ARCHIVES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")


def _sdists(name: str, with_yanked: bool) -> dict[Version, Source]:
    try:
        page = pypi().page(f"{canonicalize_name(name)}/")
    except NotFoundError:
        raise MatrixError(f"{pypi().url} has no package named {name}") from None
    sdists = {}
    for filename, url in page.links.items():
        listed = re.search("#sha256=([0-9a-f]{64})", url)
        with contextlib.suppress(ValueError):
            if with_yanked or filename not in page.yanked:
                version = parse_sdist_filename(filename)[1]
                sdists[version] = Source("pypi", filename, listed[1] if listed else "")
    return sdists


def newest_sdist(requirement: str) -> Source | None:
    try:
        wanted = Requirement(requirement)
        sdists = _sdists(wanted.name, with_yanked=False)
        return sdists[max(wanted.specifier.filter(sdists))]
    except (ValueError, MatrixError):
        return None


def _on_pypi(name: str, version: str) -> Source:
    """Without a version, the newest, which is a pre-release only if all are."""
    if not (sdists := _sdists(name, with_yanked=bool(version))):
        raise MatrixError(f"{name} has no sdist on PyPI; give its git URL instead")
    try:
        return sdists[Version(version) if version else max(SpecifierSet().filter(sdists))]
    except (KeyError, ValueError):
        problem = f"{name} has no sdist of version {version}"
        raise MatrixError(f"{problem}. {choices('', sorted(sdists))}") from None


def parse_origin(text: str) -> Source:
    """Its pin may be missing, or a branch or tag. Paths are absolute."""
    if "://" in text or re.match(r"\w+@[\w.-]+:", text):
        if re.match(r"[\w+]*https?://[^/]*@", text):
            raise MatrixError("package.yml would hold the URL's password; leave it out")
        if text.partition("?")[0].endswith(_ARCHIVES) and not text.startswith("git+"):
            return Source("archive", text)
        match = re.fullmatch(r"(?:git\+)?((?:\w+://[^/]*/|[^:]*:)[^@]*)(?:@(.+))?", text)
        return Source("git", match[1], match[2] or "") if match else Source("git", text)
    if "==" not in text and os.path.exists(text):
        return Source("folder" if Path(text).is_dir() else "archive", os.path.abspath(text))
    if not (match := re.fullmatch(r"(\w[\w.-]*)\s*(?:==\s*(\S+))?", text.strip())):
        raise MatrixError(f"{text!r} is not NAME[==VERSION], a URL, or a path that exists")
    return _on_pypi(match[1], match[2] or "")
