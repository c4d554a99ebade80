"""Applies a unified diff to a source."""

import io
import logging
import os
import re
from pathlib import Path

import patch_ng

from wheelmatrix.errors import MatrixError
from wheelmatrix.sources.fetch import git

# patch_ng passes over some of these without a word, such as a new file that is empty.
_CHANGES_MORE_THAN_LINES = re.compile(
    rb"^((new|deleted) file mode |old mode |(rename|copy) from |GIT binary patch|Binary files "
    rb"|(---|\+\+\+) /dev/null|@@ -0,0 )",
    re.MULTILINE,
)
_NEW_NAME = re.compile(rb'^(?:diff --git .* |\+\+\+ (?!/dev/null))"?([^\s/]+)', re.MULTILINE)


def _with_git(path: Path, source: Path) -> None:
    # A first folder is git's b/ or the like, unless the source has it.
    tops = [os.fsdecode(top) for top in _NEW_NAME.findall(path.read_bytes())]
    has_prefix = "b" in tops or not any((source / top).exists() for top in tops)
    options = [] if has_prefix else ["-p0"]
    # In a folder below some repository, git would skip every file.
    repository = f"--git-dir={os.devnull}"
    git("-C", source, repository, "apply", "--ignore-whitespace", *options, "--", path.resolve())


def _with_patch_ng(path: Path, source: Path) -> None:
    complaints = io.StringIO()
    logger = logging.getLogger("patch_ng")
    logger.addHandler(handler := logging.StreamHandler(complaints))
    try:
        changes = patch_ng.fromstring(path.read_bytes())
        if not changes or not changes.apply(root=str(source)):
            raise MatrixError(complaints.getvalue().strip() or "it is not a unified diff")
    finally:
        logger.removeHandler(handler)


def apply_patch(path: Path, source: Path) -> None:
    apply = _with_git if _CHANGES_MORE_THAN_LINES.search(path.read_bytes()) else _with_patch_ng
    try:
        apply(path, source)
    except MatrixError as error:
        raise MatrixError(f"{path.name} does not apply: {error}") from None
