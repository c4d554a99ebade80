"""Lists what an ExecuTorch release has and pterun lacks: operators, their arguments, XNNPACK nodes
and parts of the file formats. Exits with 1 if there is any, and with 2 if it cannot compare."""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.compare_executorch import formats, operators, release
from wheelmatrix.errors import MatrixError


def pinned() -> Path:
    """The folder of the release that the build takes its schemas from."""
    spec = importlib.util.find_spec("executorch")
    if not spec or not spec.submodule_search_locations:
        raise release.ReleaseError("cannot find the pinned release; start it with ./bazelw run")
    return Path(next(iter(spec.submodule_search_locations))).parent


def input_counts() -> dict[str, int]:
    listing = subprocess.check_output([Path(__file__).with_name("print_registry")], text=True)
    return {name: int(count) for name, count in map(str.split, listing.splitlines())}


def compare(root: Path) -> bool:
    """Prints the findings, and returns whether pterun lacks anything."""
    names = operators.names(root)
    if not any(name.startswith("executorch_prim::") for name in names):
        raise release.ReleaseError("cannot find its runtime's library; give a wheel for Linux")
    signatures = operators.aten_signatures(release.aten_declarations(root))
    signatures |= operators.own_signatures(root)
    lacking = [
        *operators.lacking(names, signatures, input_counts(), operators.own_signatures(pinned())),
        *formats.lacking(root, pinned()),
    ]
    undeclared = sorted(name for name in names if operators.signature_of(name, signatures) is None)
    print(f"Compared {len(names)} operators, {len(names) - len(undeclared)} of them by signature.")
    if undeclared:
        print("By name alone:", ", ".join(undeclared))
    if absent := formats.absent(root):
        print("Not in this release:", ", ".join(absent))
    print("pterun lacks:" if lacking else "pterun lacks nothing.", *lacking, sep="\n  ")
    return bool(lacking)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="compare_executorch", description=__doc__)
    parser.add_argument("release", help="a version, a wheel, or a folder where one is installed")
    source = parser.parse_args(arguments).release
    # `bazel run` starts a program in another folder than the user's.
    start = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return int(compare(release.unpacked(source, start, Path(scratch))))
    except (release.ReleaseError, MatrixError, OSError) as error:
        print(f"compare_executorch: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
