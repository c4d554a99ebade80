"""Whether the loader will find each library that a binary needs."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from packaging.utils import canonicalize_name

from wheelmatrix.verify.binary import Binary, installed_path
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.libraries import group, is_in_group, matches, needs_from
from wheelmatrix.verify.loading import Load
from wheelmatrix.verify.platform_tags import Target
from wheelmatrix.verify.python_code import module_name
from wheelmatrix.verify.report import Report

# What these folders hold is known, and listed.
_KNOWN_FOLDERS = {"torch", "nvidia"}
_SHARED_FOLDER = "../../../lib/"


def check_needs(
    wheel: Contents, target: Target, loads: Sequence[Load], allowed: Collection[str], report: Report
) -> None:
    patterns = [*allowed, *group(target.family), *group("torch"), *group("cuda")]
    patterns += target.policy["lib_whitelist"] if target.policy else []
    links_torch = any(needs_from("torch", binary, wheel) for binary in wheel.binaries)
    patterns += group("with_torch") if links_torch or wheel.requires("torch") else []
    _check_unshipped(wheel, loads, patterns, report)
    _check_unreached(wheel, loads, patterns, report)
    if cuda := {name for binary in wheel.binaries for name in needs_from("cuda", binary, wheel)}:
        report.notes.append(f"it needs CUDA's {', '.join(sorted(cuda))}")


def _words(name: str) -> list[str]:
    return re.split(r"[-_.]", name.lower())


def _lenders(wheel: Contents, library: str, folders: Collection[str]) -> list[str]:
    """The required packages that may have it: by the folders that are searched, or by its name."""
    tops = {canonicalize_name(folder.partition("/")[0]) for folder in folders} - _KNOWN_FOLDERS
    stem = _words(library)[0].removeprefix("lib")
    found = set()
    for requirement in wheel.requirements:
        name = canonicalize_name(requirement.name)
        # PyQt6-Qt6 installs into PyQt6's folder, and pyarrow has libarrow.
        is_related = any(_words(top)[0] == _words(name)[0] for top in tops) or (
            len(stem) > 2 and {stem, f"lib{stem}", f"py{stem}"}.intersection(_words(name))
        )
        if name in tops or (is_related and "extra" not in str(requirement.marker)):
            found.add(str(name))
    return sorted(found - {wheel.name.project})


def _check_unshipped(
    wheel: Contents, loads: Sequence[Load], patterns: Collection[str], report: Report
) -> None:
    searched: dict[tuple[Binary, str], list[str]] = defaultdict(list)
    for load in loads:
        for (binary, name), folders in load.outside.items():
            if not matches(name, binary, patterns):
                searched[binary, name] += folders
    files = {path.rpartition("/")[2]: path for path in wheel.archive.sizes}
    lacking = {binary for binary, _ in searched}
    for (binary, name), folders in searched.items():
        if name in files:
            message = f"needs {name}, but {files[name]} is no library that it can load"
            report.fault("needed", message, binary.path)
        elif lenders := _lenders(wheel, name, folders):
            report.notes.append(f"{binary.path} looks for {name} in {', '.join(lenders)}")
        elif _is_optional(binary, name, lacking, loads, wheel):
            wheel.optional.add(binary.path)
            report.remark("needed", f"loads only where the user has {name}", binary.path)
        else:
            message = f"needs {name}, which is neither shipped nor allowed"
            report.fault("needed", message, binary.path)


def _is_optional(
    binary: Binary, name: str, lacking: set[Binary], loads: Sequence[Load], wheel: Contents
) -> bool:
    """Whether the wheel has other native code that works without this, and need not load it."""
    code = wheel.python_code
    roots = [load.root for load in loads if binary in load.members]
    whole = [load for load in loads if load.root.is_library and lacking.isdisjoint(load.members)]
    is_listed = is_in_group("optional", name, binary)
    if modules := [module_name(root.path) for root in roots if root.is_extension]:
        if is_listed:
            modules = list(filter(code.imports, modules))
        return bool(whole) and all(map(code.can_do_without, modules))
    if is_listed:
        return not lacking.issuperset(wheel.libraries)
    # A plugin, which native code opens when it is asked for.
    has_host = any("dlopen" in member.imports for load in whole for member in load.members)
    return has_host and all(root.is_library and not code.may_load(root.name) for root in roots)


def _check_unreached(
    wheel: Contents, loads: Sequence[Load], patterns: Collection[str], report: Report
) -> None:
    """A library that is loaded already needs no search path, so this looks for what loads it."""
    code = wheel.python_code
    unreached = {need: load.answers[need] for load in loads for need in load.unreached}
    for (binary, name), library in unreached.items():
        if matches(name, binary, patterns):
            continue
        # glibc reads its variables once, so they help only a program that Python starts.
        roots = (load.root for load in loads if (binary, name) in load.unreached)
        may_widen = binary.system == "windows" or not any(root.is_library for root in roots)
        if may_widen and code.widens_the_search(binary.system):
            continue
        # Without a SONAME, glibc knows a library only by the name that it was asked for.
        if (library.soname == name or binary.system == "windows") and code.may_load(name):
            continue
        # What reaches it may be loaded before this binary is, or may be what loads this binary.
        finders = [load for load in loads if load.reaches(library) and load.root is not library]
        may_come_first = any(
            (binary in load.members and not binary.is_extension)
            or code.imports(module_name(load.root.path))
            or code.may_load(load.root.name)
            or ("dlopen" in load.root.imports and not binary.is_extension)
            for load in finders
        )
        if _is_for_other_programs(binary, name, library, loads, wheel):
            message = f"needs {name}, which is found only by a program that searches its folder"
            report.remark("needed", message, binary.path)
            continue
        outcome = "unless it is loaded already" if may_come_first else "and nothing loads it first"
        message = f"needs {name}, but the loader does not look for {library.path}, {outcome}"
        report.fault_if(not may_come_first, "needed", message, binary.path)


def _is_for_other_programs(
    binary: Binary, name: str, library: Binary, loads: Sequence[Load], wheel: Contents
) -> bool:
    """Whether both lie in the environment's own lib folder, where the package does not use them.

    What finds the one there, as through LD_LIBRARY_PATH, finds the other.
    """
    paths = installed_path(binary.path), installed_path(library.path)
    roots = [load.root for load in loads if (binary, name) in load.unreached]
    return paths == (_SHARED_FOLDER + binary.name, _SHARED_FOLDER + name) and all(
        root.is_library
        and not root.is_extension
        and installed_path(root.path) == _SHARED_FOLDER + root.name
        and not wheel.python_code.may_load(root.name)
        for root in roots
    )
