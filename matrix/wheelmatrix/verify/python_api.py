"""Whether each CPython that a wheel is for exports all that its binaries take from it."""

import re
from collections.abc import Sequence

from wheelmatrix.axes import Python
from wheelmatrix.stable_abi import StableAbi
from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.libraries import is_stranger
from wheelmatrix.verify.loading import Load
from wheelmatrix.verify.pythons import pythons_loading
from wheelmatrix.verify.report import Report, some_of
from wheelmatrix.verify.symbol_table import PYTHON_SYMBOL, exports

_DLL = re.compile(r"python3(\d*)(t?)(_d)?\.dll", re.I)
# The table of the stable ABI is read from python3.dll, which cannot have these.
_STABLE_ON_UNIX = {
    f"PyOS_{name}" for name in ("BeforeFork", "AfterFork", "AfterFork_Child", "AfterFork_Parent")
}


def is_from_python(symbol: str, load: Load) -> bool:
    return load.root.is_library and bool(PYTHON_SYMBOL.match(symbol))


def check_python_api(
    wheel: Contents, loads: Sequence[Load], promise: StableAbi, report: Report
) -> None:
    done = set[Binary]()
    is_limited = promise.python and any(tag.abi == "abi3" for tag in wheel.name.tags)
    for load in (load for load in loads if load.root.is_library):
        pythons = pythons_loading(load.root, wheel)
        for member in (member for member in load.members if member not in done):
            done.add(member)
            if member.system == "windows":
                _check_dlls(member, load, pythons, report)
            else:
                symbols = set(filter(PYTHON_SYMBOL.match, member.imports))
                for other in load.members:
                    symbols = symbols - other.provides
                if any(is_stranger(name, member) for _, name in load.outside):
                    # Other libraries have names that start with Py too.
                    symbols = {s for s in symbols if any(s in each for each in exports().values())}
                _check_symbols(member, symbols, "linux", pythons, report)
                if is_limited:
                    _check_limited_api(member, symbols, pythons, report)


def _check_limited_api(
    binary: Binary, symbols: set[str], pythons: list[Python], report: Report
) -> None:
    """That today's Pythons export a symbol does not show that the next one will."""
    known = [python for python in pythons if f"stable-{python}" in exports()]
    if not known:
        return report.cannot_check("undefined", "its Python's stable ABI is not known", binary.path)
    return _check_symbols(binary, symbols - _STABLE_ON_UNIX, "stable", known[:1], report)


def _check_dlls(binary: Binary, load: Load, pythons: list[Python], report: Report) -> None:
    for name, symbols in binary.imports_by_library.items():
        if (binary, name) not in load.outside or not (dll := _DLL.fullmatch(name)):
            continue
        minor, is_free_threaded, is_debug = dll[1], bool(dll[2]), bool(dll[3])
        lacking = [
            python
            for python in pythons
            if is_debug
            or (minor and int(minor) != python.minor)
            # From 3.15 every Python has python3t.dll.
            or (is_free_threaded != python.is_free_threaded and (minor or python.minor < 15))
        ]
        if lacking:
            message = f"needs {name}, which Python {lacking[0]} does not have"
            report.fault("python", message, binary.path)
        else:
            named = {symbol for symbol in symbols if PYTHON_SYMBOL.match(symbol)}
            _check_symbols(binary, named, "windows" if minor else "stable", pythons, report)


def _check_symbols(
    binary: Binary, symbols: set[str], kind: str, pythons: list[Python], report: Report
) -> None:
    for python in pythons if symbols else ():
        if (exported := exports().get(f"{kind}-{python}")) is None:
            note = f"the symbols of Python {python} are not known, so they were not looked up"
            report.notes += [] if note in report.notes else [note]
        elif missing := symbols - exported:
            source = "the stable ABI of Python" if kind == "stable" else "Python"
            message = f"needs {some_of(missing)}, which {source} {python} does not have"
            return report.fault("undefined", message, binary.path)
    return None
