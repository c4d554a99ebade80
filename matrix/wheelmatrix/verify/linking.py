"""Whether a wheel's binaries will find what they need, and find just one of each."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache

from packaging.utils import canonicalize_name

from wheelmatrix.fields import read_yaml
from wheelmatrix.settings import locate
from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.platform_tags import Target
from wheelmatrix.verify.report import Report

_ORIGIN = re.compile(r"\$(ORIGIN|\{ORIGIN\})(?=/|$)")
_BUILD_TREE = re.compile(r"/(_solib_[^/]*|bazel-[^/]*|execroot|[^/]*\.runfiles|_?(sk)?build)(/|$)")
_ABOVE_THE_ENVIRONMENT = "../" * 4  # From its lib/python3.x/site-packages.
# auditwheel and delvewheel give a vendored library such a name, so that it can have a twin.
_KEPT_APART = re.compile(r"-[0-9a-f]{8,}\b")
_FEWEST_EXPORTS = 3


@cache
def _groups() -> dict[str, tuple[str, ...]]:
    groups = read_yaml(locate("libraries.yml", None)).mapping(str)
    return {name: patterns.values(str) for name, patterns in groups.items()}


def needs_from(group: str, binary: Binary, wheel: Contents) -> list[str]:
    """Its needs that a group of libraries.yml has, and the wheel does not."""
    return [name for name in _unshipped(binary, wheel) if is_in_group(group, name, binary)]


def is_in_group(group: str, name: str, binary: Binary) -> bool:
    return _matches(name, binary, _groups()[group])


def _matches(name: str, binary: Binary, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(binary.key(name), binary.key(pattern)) for pattern in patterns)


def _unshipped(binary: Binary, wheel: Contents) -> list[str]:
    return [name for name in binary.needed if binary.key(name) not in wheel.library_names]


def _folder_of(entry: str, binary: Binary) -> str:
    """Where an entry that starts with $ORIGIN leads, from the folder of installed packages."""
    home = re.sub(r"^[^/]+\.data/(plat|pure)lib/", "", binary.path)
    return posixpath.normpath(posixpath.join(posixpath.dirname(home), _ORIGIN.sub(".", entry, 1)))


def check_search_paths(wheel: Contents, report: Report) -> None:
    folders = {posixpath.dirname(path) for path in wheel.archive.sizes}
    for binary in wheel.binaries:
        for entry in dict.fromkeys(binary.search_paths):
            if entry.startswith("/"):
                problem = "is absolute"
            elif not _ORIGIN.match(entry):
                problem = "depends on the working folder; start it with $ORIGIN"
            elif _BUILD_TREE.search(entry) and _folder_of(entry, binary) not in folders:
                problem = "leads into the build tree"
            elif f"{_folder_of(entry, binary)}/".startswith(_ABOVE_THE_ENVIRONMENT):
                problem = "leads out of the environment"
            else:
                continue
            report.fault("search-path", f"its search path {entry!r} {problem}", binary.path)


def check_needs(wheel: Contents, target: Target, allowed: Collection[str], report: Report) -> None:
    patterns = [*allowed, *_groups()[target.system], *_groups()["torch"], *_groups()["cuda"]]
    patterns += target.policy["lib_whitelist"] if target.policy else []
    required = {canonicalize_name(requirement.name) for requirement in wheel.requirements}
    patterns += _groups()["with_torch"] if "torch" in required else []
    for binary in (binary for binary in wheel.binaries if binary.system == target.system):
        tops = {_folder_of(entry, binary).partition("/")[0] for entry in binary.search_paths}
        # What torch's and NVIDIA's folders hold is known, and listed.
        lenders = required & set(map(canonicalize_name, tops)) - {"torch", wheel.name.project}
        for name in _unshipped(binary, wheel):
            if _matches(name, binary, patterns):
                continue
            if lenders:
                report.notes.append(f"{binary.path} looks for {name} in {', '.join(lenders)}")
            else:
                report.fault(
                    "needed", f"needs {name}, which is neither shipped nor allowed", binary.path
                )
    if cuda := {name for binary in wheel.binaries for name in needs_from("cuda", binary, wheel)}:
        report.notes.append(f"it needs CUDA's {', '.join(sorted(cuda))}")


def _alike(libraries: Iterable[Binary], key: Callable[[Binary], object]) -> list[list[Binary]]:
    groups = defaultdict(list)
    for library in libraries:
        groups[key(library)].append(library)
    return [group for value, group in groups.items() if value and len(group) > 1]


def _paths(binaries: Iterable[Binary]) -> str:
    return " and ".join(binary.path for binary in binaries)


def check_duplicates(wheel: Contents, report: Report) -> None:
    # Python loads an extension by its path, so its name does not matter.
    linked = [library for library in wheel.libraries if not library.is_extension]
    for group in _alike(linked, lambda b: b.name.lower() if b.system == "windows" else b.soname):
        shared = f"SONAME {group[0].soname}" if group[0].soname else "name"
        report.fault("duplicates", f"{_paths(group)} have the same {shared}")
    for same_size in _alike(wheel.libraries, lambda b: wheel.archive.sizes[b.path]):
        for group in _alike(same_size, lambda b: wheel.archive.digest(b.path)):
            report.fault("duplicates", f"{_paths(group)} have the same contents")


def check_owners(wheel: Contents, components: Mapping[str, str], report: Report) -> None:
    """`components` gives each one a symbol that any copy of it defines."""
    for component, symbol in components.items():
        owners = [binary for binary in wheel.binaries if symbol in binary.defines]
        if len(owners) > 1:
            report.fault("owners", f"the {component} has {len(owners)} owners: {_paths(owners)}")
        elif stripped := [binary for binary in wheel.libraries if not binary.has_symbol_table]:
            message = f"is stripped, so it could hold the {component} unseen"
            report.cannot_check("owners", message, stripped[0].path)
        elif not owners:
            report.fault("owners", f"the {component} has no owner: nothing defines {symbol}")

    needed = {binary.key(name) for binary in wheel.binaries for name in binary.needed}
    linked = [library for library in wheel.libraries if not _KEPT_APART.search(library.name)]
    for owner in (library for library in linked if library.names & needed):
        interface = owner.exports - {"_init", "_fini"}
        for other in linked:
            is_rival = len(interface) >= _FEWEST_EXPORTS and interface <= other.exports
            if is_rival and owner.names.isdisjoint(other.names):
                message = (
                    f"is a second owner of all that {owner.path} exports, like {min(interface)}"
                )
                report.fault("owners", message, other.path)
