"""Whether a wheel has just one of each library, and of each component."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from wheelmatrix.package import Package
from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.report import Report

# auditwheel and delvewheel give a vendored library such a name, so that it can have a twin.
_KEPT_APART = re.compile(r"-[0-9a-f]{8,}\b")
_FEWEST_EXPORTS = 3


def _alike(libraries: Iterable[Binary], key: Callable[[Binary], object]) -> list[list[Binary]]:
    groups = defaultdict(list)
    for library in libraries:
        groups[key(library)].append(library)
    return [group for value, group in groups.items() if value and len(group) > 1]


def _paths(binaries: Iterable[Binary]) -> str:
    return " and ".join(binary.path for binary in binaries)


def check_duplicates(wheel: Contents, report: Report) -> None:
    """A loader takes the first library that it met under a name for every later one.

    That does no harm to copies, or to builds of one library that the package chooses from.
    """
    # Python loads an extension by its path, so its name does not matter.
    linked = [library for library in wheel.libraries if not library.is_extension]
    for group in _alike(linked, lambda b: b.name.lower() if b.system == "windows" else b.soname):
        shared = f"SONAME {group[0].soname}" if group[0].soname else "name"
        are_strangers = not all(map(group[0].resembles, group))
        outcome = ", but are different libraries" if are_strangers else ""
        message = f"{_paths(group)} have the same {shared}{outcome}"
        report.fault_if(are_strangers, "duplicates", message, group[0].path)
    for same_size in _alike(wheel.libraries, lambda b: wheel.archive.sizes[b.path]):
        for group in _alike(same_size, lambda b: wheel.archive.digest(b.path)):
            report.remark("duplicates", f"{_paths(group)} have the same contents")


def check_components(wheel: Contents, components: Mapping[str, str], report: Report) -> None:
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


def check_borrowed_components(wheel: Contents, lenders: Iterable[Package], report: Report) -> None:
    """The packages that it requires own theirs, so a copy here would be a second in the process."""
    for lender in lenders:
        for component, symbol in lender.components.items():
            for binary in wheel.binaries:
                if symbol in binary.defines:
                    message = f"is a second owner of the {component}, which {lender.name} has"
                    report.fault("owners", message, binary.path)


def check_copied_libraries(wheel: Contents, report: Report) -> None:
    """Finds a library that is both linked as a file and compiled into another."""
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
                is_variant = interface == other.exports - {"_init", "_fini"}
                is_copy = not is_variant and _family(owner) != _family(other)
                report.fault_if(is_copy, "owners", message, other.path)


def _family(library: Binary) -> str:
    """libcore4.so, libcore5.so and libcore_debug.so are builds to choose from."""
    return re.split(r"[^a-z]", library.name.lower())[0]
