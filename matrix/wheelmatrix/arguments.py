"""The command line's subcommands and options."""

import argparse
import os
from pathlib import Path

from packaging.version import Version

from wheelmatrix.arch import parse_arch
from wheelmatrix.axes import parse_cuda, parse_torch
from wheelmatrix.reports import FORMATS
from wheelmatrix.selection import FILTERS
from wheelmatrix.verify.report import REPORT_FORMATS
from wheelmatrix.which import INSTALLERS


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="wheelmatrix",
        description="Drafts, plans, verifies and indexes a matrix of wheels.",
    )
    commands = top.add_subparsers(required=True, metavar="COMMAND")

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

    def add_torch_index(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "--torch-index",
            metavar="WHERE",
            help="pytorch, pypi, a URL with pages like cu130/torch/, or a folder of wheels",
        )

    summary = "Make a repository of wheels, or bring one up to this version."
    start = commands.add_parser("init", help=summary, description=summary)
    start.set_defaults(command="init")
    start.add_argument("folder", type=Path, metavar="FOLDER")

    draft = add_command("add", "Draft a package.yml. This runs the package's setup.py.")
    draft.set_defaults(command="add")
    draft.add_argument("origin", metavar="SOURCE", help="NAME[==VERSION], a path, or a URL[@REF]")
    draft.add_argument("--subdirectory", metavar="DIR", help="that has setup.py or pyproject.toml")
    draft.add_argument("--update", action="store_true", help="move its package to this version")
    draft.add_argument("--package", metavar="NAME", help="to update (default: the source's)")
    draft.add_argument("--recipe", choices=["fast", "own"], help="(default: fast, where it can)")
    draft.add_argument("--gpu", type=parse_arch, metavar="SM", help="to pretend (default: 8.0)")
    draft.add_argument("--version", type=Version, help="for a source that does not tell its own")
    draft.add_argument("--torch", type=parse_torch, help="to pretend (default: the newest)")
    draft.add_argument("--cuda", type=parse_cuda, help="to pretend (default: the newest)")
    draft.add_argument(
        "--with",
        dest="requirements",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="that setup.py imports and does not declare",
    )
    draft.add_argument(
        "--env",
        dest="variables",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="a variable for setup.py, which otherwise gets only a few of yours",
    )

    def add_choice_of_cells(command: argparse.ArgumentParser) -> None:
        add_torch_index(command)
        for name in FILTERS:
            command.add_argument(
                f"--{name}", action="append", help="keep these; commas between several"
            )
        command.add_argument(
            "--existing",
            action="append",
            default=[],
            metavar="DIR_OR_INDEX_URL",
            help="the cells that a wheel published there serves need no build",
        )

    plan = add_command("plan", "List each cell of the grid, its status and its wheel.")
    plan.set_defaults(command="plan")
    add_choice_of_cells(plan)
    plan.add_argument("--format", choices=FORMATS, default="table")
    plan.add_argument(
        "--builds-per-job", type=int, metavar="N", help="share the wheels out among GitHub's jobs"
    )

    build = add_command(
        "build", "Build and verify the wheels that this machine can, and list them."
    )
    build.set_defaults(command="build")
    add_choice_of_cells(build)
    build.add_argument("--target", action="append", default=[], help="keep these wheels")
    build.add_argument(
        "--out", type=Path, default=Path("dist"), metavar="DIR", help="(default: dist)"
    )
    build.add_argument("--format", choices=["table", "json"], default="table")
    build.add_argument(
        "--keep_going", "--keep-going", "-k", action="store_true", help="after a failure"
    )
    build.add_argument("--import", dest="imports", action="store_true", help="as `verify` does")
    build.add_argument("--own-build", action="store_true", help="as a worker would, without Bazel")
    build.add_argument("--bazel-option", action="append", default=[], metavar="OPTION")

    def add_gated_command(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "wheels", nargs="+", type=Path, metavar="WHEEL", help="or a folder of them"
        )
        command.add_argument(
            "--packages", type=Path, metavar="DIR", help="hold wheels to their package files"
        )
        command.add_argument(
            "--allow",
            action="append",
            default=[],
            metavar="LIBRARY",
            help="that need not be shipped; may have *",
        )
        command.add_argument(
            "--allow-symbol",
            action="append",
            default=[],
            metavar="SYMBOL",
            help="that a plugin takes from the program that loads it; may have *",
        )
        command.add_argument("--strict", action="store_true", help="fail what is only untidy too")
        add_torch_index(command)
        return command

    verify = add_gated_command("verify", "Check wheels, without their machine or a GPU.")
    verify.set_defaults(command="verify")
    verify.add_argument("--format", choices=REPORT_FORMATS, default="text")
    verify.add_argument(
        "--import",
        dest="imports",
        action="store_true",
        help="also install and import each, which runs its code",
    )
    for name, what in {
        "python": "the wheels' Python",
        "qemu": "for aarch64",
        "sysroot": "for QEMU",
    }.items():
        verify.add_argument(
            f"--{name}", type=Path, metavar="PATH", help=f"{what} (default: fetch one)"
        )

    index = add_gated_command("index", "Verify wheels, and add them to a static index.")
    index.set_defaults(command="index")
    index.add_argument("out", type=Path, metavar="OUT", help="the index's folder")
    index.add_argument("--skip-existing", action="store_true", help="even if the bytes differ")
    index.add_argument(
        "--files-url", metavar="URL", help="link to the new wheels there, and keep no copy in OUT"
    )

    summary = "Print the commands that install a published package into this environment."
    find = commands.add_parser("which", help=summary, description=summary)
    find.set_defaults(command="which")
    find.add_argument("name", metavar="NAME")
    find.add_argument("--index", required=True, metavar="URL", help="what `index` wrote, as served")
    find.add_argument("--cuda", type=parse_cuda, help="(default: torch's, or else the newest)")
    find.add_argument("--installer", choices=INSTALLERS, default="pip")

    tables = add_command(
        "refresh", "Update the tables of what torch shipped, and list what to decide."
    )
    tables.set_defaults(command="refresh")
    tables.add_argument(
        "--index", metavar="URL", help="has pages like cu128/torch/ (default: PyTorch's)"
    )
    tables.add_argument(
        "--table", type=Path, help="the release table to write (default: the one in use)"
    )
    tables.add_argument("--dry-run", action="store_true", help="only show the difference")
    return top
