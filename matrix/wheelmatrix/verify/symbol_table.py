"""What CPython and the C libraries export, as data/symbols.txt lists it.

To add a build, or to replace what the table has for it:

    python -m wheelmatrix.verify.symbol_table BUILD FILE...

BUILD is linux-3.12 for the program or libpython, windows-3.12 for python312.dll, stable-3.12 for
python3.dll, glibc, or musl. A free-threaded Python is 3.14t.
"""

import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from wheelmatrix.settings import locate
from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import read_binary

PYTHON_SYMBOL = re.compile(r"_*(Py[A-Z_]|PY_)")
_FILE = "symbols.txt"
_HEADER = """# Each line of builds is followed by the symbols that just those export.
# Written by wheelmatrix.verify.symbol_table."""


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


@cache
def exports() -> dict[str, set[str]]:
    """By build. One like glibc-2.25 has only the symbols that were new in it."""
    table = defaultdict(set)
    for block in locate(_FILE, None).read_text().split("\n\n")[1:]:
        builds, _, symbols = block.partition(":")
        for build in builds.split():
            table[build].update(symbols.split())
    return dict(table)


@cache
def glibc_exports(newest: tuple[int, ...] | None) -> set[str]:
    builds = [build for build in exports() if build.startswith("glibc-")]
    return set().union(*(exports()[b] for b in builds if not newest or numbers(b)[:2] <= newest))


def _by_first_glibc(libraries: Iterable[Binary]) -> dict[str, set[str]]:
    first: dict[str, tuple[int, ...]] = {}
    for library in libraries:
        for version, symbols in library.own_versions.items():
            if len(number := numbers(version)[:2]) == 2:
                first |= {name: min(number, first.get(name, number)) for name in symbols}
    table = defaultdict(set)
    for name, (major, minor) in first.items():
        if not name.startswith("GLIBC_"):
            table[f"glibc-{major}.{minor}"].add(name)
    return table


def _dump(table: Mapping[str, set[str]]) -> str:
    builds = sorted(table, key=lambda build: (build.partition("-")[0], numbers(build), build))
    groups = defaultdict(list)
    for symbol in sorted(set().union(*table.values())):
        groups[" ".join(build for build in builds if symbol in table[build])].append(symbol)
    blocks = (
        f"{owners}:\n{textwrap.fill(' '.join(symbols), 100)}"
        for owners, symbols in sorted(groups.items())
    )
    return "\n\n".join([_HEADER, *blocks]) + "\n"


def main(build: str, *paths: str) -> None:
    libraries: list[Binary] = []
    for path in paths:
        with Path(path).open("rb") as file:
            libraries += filter(None, [read_binary(path, file, path.endswith(".dll"), ())])
    symbols = set[str]().union(*(library.provides for library in libraries))
    if build == "glibc":
        new = _by_first_glibc(libraries)
    else:
        new = {build: symbols if build == "musl" else set(filter(PYTHON_SYMBOL.match, symbols))}
    locate(_FILE, None).write_text(_dump(exports() | new))


if __name__ == "__main__":
    main(*sys.argv[1:])
