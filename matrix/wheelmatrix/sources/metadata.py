"""The package's own metadata, as a wheel holds it."""

import email
from collections.abc import Collection, Iterable
from email.message import Message
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmatrix.errors import MatrixError
from wheelmatrix.package import Package
from wheelmatrix.recipe import Recipe

_LICENSE_PATTERNS = ("LICEN[CS]E*", "COPYING*", "NOTICE*", "AUTHORS*")
# The build sets the first five. The last means something only in an sdist.
_REPLACED = ("metadata-version", "name", "version", "requires-dist", "license-file", "dynamic")


def read_pkg_info(source: Path) -> Message:
    """Empty if there is none."""
    path = source / "PKG-INFO"
    return email.message_from_string(
        path.read_text("utf-8-sig", "replace") if path.exists() else ""
    )


def is_for_an_extra(requirement: Requirement) -> bool:
    return "extra ==" in str(requirement.marker)


def requirements_of(info: Message) -> list[Requirement]:
    try:
        return [Requirement(line) for line in info.get_all("Requires-Dist", [])]
    except ValueError as error:
        raise MatrixError(f"the source's PKG-INFO has a bad Requires-Dist: {error}") from None


def requirements_for(
    info: Message, dependencies: Iterable[Requirement] | None, siblings: Collection[str]
) -> list[Requirement]:
    """Those of the source's or the package file's that stay. A sibling gets a pin instead."""
    found = requirements_of(info)
    if dependencies is not None:
        found = [*dependencies, *filter(is_for_an_extra, found)]
    return [r for r in found if is_for_an_extra(r) or canonicalize_name(r.name) not in siblings]


def find_licenses(source: Path) -> list[str]:
    """Those that its metadata names, and those with a customary name."""
    named = read_pkg_info(source).get_all("License-File", [])
    found = [path.name for pattern in _LICENSE_PATTERNS for path in source.glob(pattern)]
    inside = (name for name in (*named, *found) if not name.startswith("/") and ".." not in name)
    return sorted({name for name in inside if (source / name).is_file()})


def metadata(package: Package, recipe: Recipe, source: Path, licenses: list[str]) -> str:
    """All but the version and the pin of torch, which differ from wheel to wheel."""
    info = read_pkg_info(source)
    try:
        found = Version(Version(info.get("Version", str(package.version))).public)
        format_version = max(Version(info.get("Metadata-Version", "2.1")), Version("2.1"))
    except ValueError as error:
        raise MatrixError(f"the source's PKG-INFO: {error}") from None
    if found != package.version:
        raise MatrixError(f"the source is version {found}, not {package.version}")

    requirements = requirements_for(info, recipe.dependencies, recipe.siblings)
    fields = [
        ("Metadata-Version", str(format_version)),
        ("Name", package.name),
        *((key, value) for key, value in info.items() if key.lower() not in _REPLACED),
        *(("License-File", name) for name in licenses),
        *(("Requires-Dist", text) for text in dict.fromkeys(map(str, requirements))),
    ]
    return "".join(f"{key}: {value}\n" for key, value in fields) + f"\n{info.get_payload()}"


def entry_points(recipe: Recipe) -> str:
    return "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
        for group, points in recipe.entry_points.items()
    )
