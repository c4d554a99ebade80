"""Marking the cells that a published wheel already serves."""

import os
import urllib.parse
import urllib.request
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NoReturn

from packaging import tags
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmatrix.axes import Platform, Python
from wheelmatrix.errors import MatrixError
from wheelmatrix.grid import Cell, Status
from wheelmatrix.index_client import (
    ForbiddenError,
    Index,
    NotFoundError,
    Page,
    PublishedWheel,
    parse_wheels,
)
from wheelmatrix.publish.catalog import Catalog
from wheelmatrix.publish.pages import EVERYTHING


def mark_existing(cells: list[Cell], location: str) -> list[Cell]:
    """`location` is a folder, searched with its subfolders, or the URL of an index."""
    published: defaultdict[tuple[str, Version], list[PublishedWheel]] = defaultdict(list)
    names = sorted({canonicalize_name(cell.package.name) for cell in cells})
    for wheel in parse_wheels(_list_files(location, names)):
        published[wheel.name, wheel.version].append(wheel)

    def mark(cell: Cell) -> Cell:
        if cell.wheel:
            for found in published[canonicalize_name(cell.package.name), cell.wheel.version]:
                if found.tags & _tags_serving(cell.platform, cell.python):
                    return replace(
                        cell, status=Status.EXISTS, reason=f"{found.filename} is published"
                    )
        return cell

    return [mark(cell) for cell in cells]


@cache
def _tags_serving(platform: Platform, python: Python) -> frozenset[tags.Tag]:
    """The platform's own tag and no older or looser one, for this CPython, abi3 or no ABI."""
    return python.tags([platform.wheel_tag])


def _list_files(location: str, names: Collection[str]) -> list[str]:
    if location.startswith("file://"):
        return _list_folder(urllib.request.url2pathname(urllib.parse.urlsplit(location).path))
    if "://" not in location:
        return _list_folder(location)
    index = Index(location)
    return [file for name in names for file in _list_project(index, name)]


def _list_folder(folder: str) -> list[str]:
    def refuse(error: OSError) -> NoReturn:
        raise MatrixError(f"cannot read {error.filename}: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        found += sorted(names)
        # An index's folder lacks the wheels that are stored elsewhere.
        if EVERYTHING in folders:
            found += [name for name, e in Catalog.read(Path(parent)).wheels.items() if e.stored_at]
    return found


def _list_project(index: Index, name: str) -> list[str]:
    try:
        page = index.page(f"{name}/")
    except (NotFoundError, ForbiddenError) as error:
        # A mistyped address gives the same 404 as an unpublished package, and a bucket says 403
        # for both. The root tells which.
        try:
            root = index.page()
        except NotFoundError:
            raise error from None
        if any(canonicalize_name(link) == name for link in root.links):
            raise
        if root.has_form:
            raise MatrixError(f"cannot read {index.url}: it is not an index") from None
        return list(root.links)
    if not _is_about(page, name):
        raise MatrixError(f"cannot read {index.url}{name}/: it is not an index's list of files")
    return list(page.links)


def _is_about(page: Page, name: str) -> bool:
    """False for a sign-in or error page that comes with status 200."""
    if any(link.endswith((".whl", ".tar.gz", ".zip")) for link in page.links):
        return True
    mentions = any(canonicalize_name(word.strip("/").split("/")[-1]) == name for word in page.text)
    return not page.has_form and (mentions or not page.text)
