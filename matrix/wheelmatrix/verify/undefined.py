"""Whether something that is loaded with a binary defines each symbol that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.libraries import (
    is_from_known_library,
    is_in_group,
    is_stranger,
    symbols_from,
)
from wheelmatrix.verify.loading import Load
from wheelmatrix.verify.platform_tags import Target
from wheelmatrix.verify.python_api import is_from_python
from wheelmatrix.verify.report import Report, some_of
from wheelmatrix.verify.symbol_table import exports, glibc_exports
from wheelmatrix.verify.torch_pin import is_torchs

# All its symbols have versions. So what lacks one, in a binary that links it, was not there.
_LIBSTDCXX = "libstdc++.so.6"


@dataclass(frozen=True)
class Wanted:
    """Symbols that only torch could still define."""

    binary: Binary
    symbols: set[str]
    # Those of torch's libraries that are loaded with it.
    libraries: set[str]
    # Whether it is also loaded with a library whose symbols are not known.
    has_stranger: bool


def check_undefined(
    wheel: Contents, target: Target, loads: Sequence[Load], report: Report
) -> list[Wanted]:
    """Python and ctypes bind every symbol as they load a library, so any that is missing stops it.

    Returns what is left to look up in torch.
    """
    _check_named_libraries(loads, report)
    # A library can rely on the others of a load without linking them, so its best load counts.
    best: dict[Binary, Wanted] = {}
    for load in loads:
        for member in load.members:
            earlier = best.get(member)
            is_imported_alone = member.is_extension and member is not load.root
            if is_imported_alone or (earlier and not earlier.symbols):
                continue
            wanted = _unresolved(member, load, target, wheel)
            if not earlier or len(wanted.symbols) < len(earlier.symbols):
                best[member] = wanted

    for_torch = []
    for wanted in best.values():
        if wanted.libraries and wheel.torch_pin:
            for_torch.append(wanted)
        elif wanted.libraries:
            # Its pin is missing, which is a fault of its own, or it uses the stable ABI.
            others = {name for name in wanted.symbols if not is_torchs(name)}
            report_undefined(replace(wanted, symbols=others), wheel, report)
        else:
            report_undefined(wanted, wheel, report)
    return for_torch


def _check_named_libraries(loads: Sequence[Load], report: Report) -> None:
    """A Windows import names its DLL, and a symbol's version names its library."""
    answers = {(*need, library): load for load in loads for need, library in load.answers.items()}
    for (binary, name, library), load in answers.items():
        lacked = binary.imports_by_library.get(name, set()) - library.provides
        for (source, version), symbols in binary.versions.items():
            if source != name or not library.own_versions:
                continue
            if version not in library.own_versions:
                lacked.add(f"the version {version}")
            elif moved := binary.imports.intersection(symbols) - library.own_versions[version]:
                elsewhere = (member.own_versions.get(version, ()) for member in load.members)
                moved &= set().union(*library.own_versions.values())
                lacked |= {f"{symbol}@{version}" for symbol in moved.difference(*elsewhere)}
        if lacked:
            message = f"needs {some_of(lacked)}, which {library.path} does not have"
            report.fault("undefined", message, binary.path)


def _unresolved(binary: Binary, load: Load, target: Target, wheel: Contents) -> Wanted:
    outside = {binary.key(name) for _, name in load.outside}
    torch = {name for name in outside if is_in_group("torch", name, binary)}
    if binary.system == "windows":
        imports = binary.imports_by_library.items()
        symbols = {symbol for name, each in imports if name.lower() in torch for symbol in each}
        return Wanted(binary, symbols, torch, has_stranger=False)

    # A symbol has a version only if the linker saw it defined, and the policy limits the versions.
    versioned = (symbols for (name, _), symbols in binary.versions.items() if name in outside)
    symbols = binary.imports.difference(*versioned)
    for member in load.members:
        symbols = symbols - member.provides
    if target.family == "musllinux":
        symbols = symbols - exports()["musl"]
    else:
        symbols = symbols - glibc_exports(target.glibc)
    symbols = {symbol for symbol in symbols if not is_from_python(symbol, load)}

    # torch's libraries bring libstdc++, and themselves export parts of a newer one.
    sources = outside | ({_LIBSTDCXX} if torch else set())
    if any(name == _LIBSTDCXX for name, _ in binary.versions) and (wheel.torch_pin or not torch):
        sources.discard(_LIBSTDCXX)
    for pattern in filter(None, map(symbols_from, sources)):
        symbols = {symbol for symbol in symbols if not pattern.match(symbol)}
    return Wanted(binary, symbols, torch, any(is_stranger(name, binary) for name in outside))


def report_undefined(wanted: Wanted, wheel: Contents, report: Report) -> None:
    binary, symbols = wanted.binary, wanted.symbols
    if binary.system == "windows" or not symbols:
        return
    if wanted.has_stranger:
        message = f"{binary.path} is trusted to find {some_of(symbols)} outside the wheel"
        report.notes.append(message)
        return
    hosts = [
        other
        for other in wheel.binaries
        if symbols & other.provides and _may_host(other, binary, wheel)
    ]
    if missing := symbols.difference(*(host.provides for host in hosts)):
        message = f"needs {some_of(missing)}, which nothing that it links defines"
        if _is_for_another_program(binary, missing, wheel):
            report.remark("undefined", f"{message}; the program that loads it must", binary.path)
        else:
            report.fault("undefined", message, binary.path)
    else:
        message = f"takes {some_of(symbols)} from {hosts[0].path}, which it does not link"
        report.remark("undefined", message, binary.path)


def _may_host(host: Binary, guest: Binary, wheel: Contents) -> bool:
    """Whether its symbols may be there for a library that is loaded later."""
    code = wheel.python_code
    is_plugin = not guest.is_extension and not code.may_load(guest.name)
    return code.shares_symbols or (is_plugin and (not host.is_library or "dlopen" in host.imports))


def _is_for_another_program(library: Binary, missing: set[str], wheel: Contents) -> bool:
    """Whether it looks like a plugin for a program that the package starts, such as a simulator."""
    code = wheel.python_code
    is_linked = any(library.names.intersection(other.needed) for other in wheel.binaries)
    if library.is_extension or not library.is_library or is_linked:
        return False
    # A host offers C functions. A name that starts with _ is C++'s or the compiler's.
    if any(name.startswith("_") for name in missing) or all(map(is_from_known_library, missing)):
        return False
    return code.starts_programs and not code.loads_by_path
