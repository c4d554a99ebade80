"""What a published wheel requires on someone's machine."""

from collections.abc import Mapping
from functools import cache

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from wheelmatrix.axes import LINUX, LINUX_AARCH64, WINDOWS
from wheelmatrix.publish.catalog import Entry

_MARKERS = "os_name", "sys_platform", "platform_system", "platform_machine"
_MACHINES = {
    LINUX.name: ("posix", "linux", "Linux", "x86_64"),
    LINUX_AARCH64.name: ("posix", "linux", "Linux", "aarch64"),
    WINDOWS.name: ("nt", "win32", "Windows", "AMD64"),
}


def needs_of(entry: Entry, platform: str, python: str = "") -> Mapping[str, SpecifierSet]:
    """By project, with no extras. Without a Python, it is what any of them would need."""
    return _needs(tuple(entry.requires or ()), platform, python.removesuffix("t"))


@cache
def _needs(requires: tuple[str, ...], platform: str, python: str) -> dict[str, SpecifierSet]:
    machine = dict(zip(_MARKERS, _MACHINES[platform], strict=True), extra="")
    environments = [
        {**machine, "python_version": version, "python_full_version": f"{version}.0"}
        for version in ([python] if python else [f"3.{minor}" for minor in range(8, 30)])
    ]
    needs: dict[str, SpecifierSet] = {}
    for requirement in map(Requirement, requires):
        try:
            applies = not requirement.marker or any(map(requirement.marker.evaluate, environments))
        except (UndefinedComparison, UndefinedEnvironmentName):
            applies = False
        if applies:
            name = canonicalize_name(requirement.name)
            needs[name] = needs.get(name, SpecifierSet()) & requirement.specifier
    return needs
