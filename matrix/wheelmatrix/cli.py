"""The wheelmatrix command. Its status is 0 if all is well and 2 for bad or unreadable input."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from wheelmatrix.errors import MatrixError
from wheelmatrix.existing import mark_existing
from wheelmatrix.grid import Status, expand
from wheelmatrix.index import Index
from wheelmatrix.package import read_packages
from wheelmatrix.refresh import refresh
from wheelmatrix.reports import FORMATS
from wheelmatrix.selection import FILTERS, select
from wheelmatrix.settings import DEFAULTS_FILE, RELEASES_FILE, locate, read_defaults, read_settings


def _plan(args: argparse.Namespace) -> None:
    settings = read_settings(args.packages)
    packages = read_packages(args.packages, settings)
    cells = select([cell for package in packages for cell in expand(package, settings)], vars(args))
    for location in args.existing:
        cells = mark_existing(cells, location)
    print(FORMATS[args.format](cells))
    if args.format != "table" and all(cell.status is Status.PHANTOM for cell in cells):
        print(f"wheelmatrix: {cells[0].reason}", file=sys.stderr)


def _refresh(args: argparse.Namespace) -> None:
    table = args.table or locate(RELEASES_FILE, args.packages)
    defaults = read_defaults(locate(DEFAULTS_FILE, args.packages))
    try:
        changes = refresh(table, Index(args.index), defaults, write=not args.dry_run)
    except MatrixError as error:
        raise MatrixError(f"{error}; nothing was changed") from None
    outcome = (
        "is up to date" if not changes else "would change" if args.dry_run else "was rewritten"
    )
    print(*changes, f"{table} {outcome}", sep="\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wheelmatrix", description="Plans wheels for platform x CUDA x torch x Python."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "--packages",
            type=Path,
            metavar="DIR",
            default=Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", ""), "wheels"),
            help="has a subfolder with a package.yml for each package (default: wheels)",
        )
        return command

    plan = add_command("plan", "List each cell of the grid, its status and its wheel.")
    plan.set_defaults(run=_plan)
    plan.add_argument("--format", choices=FORMATS, default="table")
    for name in FILTERS:
        plan.add_argument(f"--{name}", action="append", help="keep these; commas between several")
    plan.add_argument(
        "--existing",
        action="append",
        default=[],
        metavar="DIR_OR_INDEX_URL",
        help="mark the cells that a wheel published there serves",
    )

    update = add_command("refresh", "Rewrite the torch release table from an index.")
    update.set_defaults(run=_refresh)
    update.add_argument("--index", required=True, metavar="URL", help="has pages like cu128/torch/")
    update.add_argument("--table", type=Path, help="the file to write (default: the one in use)")
    update.add_argument("--dry-run", action="store_true", help="only show the difference")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    # `bazel run` starts a program among its own files.
    if started_in := os.environ.get("BUILD_WORKING_DIRECTORY"):
        os.chdir(started_in)
    args = _parser().parse_args(arguments)
    try:
        args.run(args)
        sys.stdout.flush()
    except MatrixError as error:
        print(f"wheelmatrix: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0
