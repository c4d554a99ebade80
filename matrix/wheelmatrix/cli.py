"""The wheelmatrix command. Its status is 0, 1 if a check failed, or 2 if it could not check."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from wheelmatrix.arch import parse_arch
from wheelmatrix.axes import LINUX, names_release, parse_cuda, parse_torch
from wheelmatrix.building import command as building
from wheelmatrix.environment import running_environment
from wheelmatrix.errors import MatrixError
from wheelmatrix.existing import mark_existing
from wheelmatrix.grid import Cell, Status, expand, wheels_to_build
from wheelmatrix.index_client import Index
from wheelmatrix.init import init
from wheelmatrix.jobs import as_jobs
from wheelmatrix.package import read_packages
from wheelmatrix.publish import publish
from wheelmatrix.publish.offers import NoWheelError
from wheelmatrix.refresh import refresh
from wheelmatrix.reports import FORMATS
from wheelmatrix.selection import FILTERS, select
from wheelmatrix.settings import Settings, read_settings
from wheelmatrix.verify import Gate
from wheelmatrix.verify.importing import Importer
from wheelmatrix.verify.machines import HOST, Tools
from wheelmatrix.verify.report import REPORT_FORMATS, as_text, exit_status
from wheelmatrix.wheel_name import find_wheels
from wheelmatrix.which import INSTALLERS, which


def _init(args: argparse.Namespace) -> int:
    print(*init(args.folder), sep="\n")
    print("There, run `wheelmatrix add NAME==VERSION`, and then `./bazelw build //wheels:all`.")
    return 0


def _chosen_cells(args: argparse.Namespace, settings: Settings) -> list[Cell]:
    packages = read_packages(args.packages, settings)
    cells = select([cell for package in packages for cell in expand(package, settings)], vars(args))
    for location in args.existing:
        cells = mark_existing(cells, location)
    return cells


def _plan(args: argparse.Namespace) -> int:
    per_job = args.builds_per_job
    if per_job is not None and (per_job < 1 or args.format != "github"):
        raise MatrixError("--builds-per-job must be 1 or more, and is for --format github")
    cells = _chosen_cells(args, read_settings(args.packages, args.torch_index))
    print(as_jobs(cells, per_job) if per_job else FORMATS[args.format](cells))
    if args.format != "table" and all(cell.status is Status.PHANTOM for cell in cells):
        print(f"wheelmatrix: {cells[0].reason}", file=sys.stderr)
    return 0


def _build(args: argparse.Namespace) -> int:
    settings = read_settings(args.packages, args.torch_index)
    wheels = wheels_to_build(_chosen_cells(args, settings))
    if targets := [word for text in args.target for word in text.replace(",", " ").split()]:
        for unknown in set(targets).difference(wheel.target for wheel in wheels):
            raise MatrixError(
                f"there is no wheel {unknown} to build; `plan --format github` has them"
            )
        wheels = [wheel for wheel in wheels if wheel.target in targets]
    options = [f"--packages={args.packages}", *["--own-build"] * args.own_build]
    bazel_options = list(args.bazel_option)
    if args.torch_index:
        bazel_options.append(f"--repo_env=WHEELMATRIX_TORCH_INDEX={settings.torch_index}")
        # A URL may hold a password.
        options.append(f"--torch-index={'URL' if '@' in args.torch_index else args.torch_index}")
    is_worker = args.own_build or HOST != LINUX
    request = building.Request(
        args.packages, settings, args.out, args.keep_going, is_worker, bazel_options, options
    )
    importer = Importer(Tools()) if args.imports else None
    gate = Gate(settings, read_packages(args.packages, settings), importer=importer)
    outcomes = building.build(wheels, request, gate)
    print(building.as_json(outcomes) if args.format == "json" else building.as_table(outcomes))
    return int(building.has_failed(outcomes))


def _refresh(args: argparse.Namespace) -> int:
    print(refresh(args.packages, args.index, args.table, write=not args.dry_run))
    return 0


def _add(args: argparse.Namespace) -> int:
    from wheelmatrix.add import Request, add, update  # It imports setuptools, which is slow.

    settings = read_settings(args.packages)
    rows = [
        row
        for row in settings.rows
        if args.cuda in (None, row.cuda)
        and (not args.torch or names_release(args.torch, row.torch))
    ]
    if not rows:
        raise MatrixError("the grid has no row for that --torch and --cuda; `plan` lists them")
    print(
        f"wheelmatrix: this runs the setup.py of {args.origin}, with your rights", file=sys.stderr
    )
    chosen = args.requirements, args.variables, args.recipe, args.gpu, args.version
    request = Request(args.origin, args.packages, max(rows), args.subdirectory, *chosen)
    result = update(request, args.package, settings) if args.update else add(request, settings)
    lines = [f"wrote {result.path}, with {result.choice}", *(f"  note: {n}" for n in result.notes)]
    print(*(line if line.isprintable() else repr(line)[1:-1] for line in lines), sep="\n")
    return 0


def _gate(args: argparse.Namespace, importer: Importer | None = None) -> Gate:
    settings = read_settings(args.packages, args.torch_index)
    packages = read_packages(args.packages, settings) if args.packages else []
    return Gate(settings, packages, args.allow, importer, args.strict, args.allow_symbol)


def _verify(args: argparse.Namespace) -> int:
    tools = Tools(args.python, args.qemu, args.sysroot)
    if tools != Tools() and not args.imports:
        raise MatrixError("--python, --qemu and --sysroot are for --import")
    gate = _gate(args, Importer(tools) if args.imports else None)
    reports = gate.verify_all(find_wheels(args.wheels))
    print(REPORT_FORMATS[args.format](reports))
    return exit_status(reports)


def _index(args: argparse.Namespace) -> int:
    if args.out.suffix == ".whl":
        raise MatrixError(f"the last argument must be the index's folder, but is {args.out}")
    wheels = find_wheels(args.wheels)
    outcome = publish(wheels, args.out, _gate(args), args.skip_existing, args.files_url)
    if outcome.refused:
        print(
            as_text(outcome.refused),
            "wheelmatrix: nothing was published",
            sep="\n",
            file=sys.stderr,
        )
        return exit_status(outcome.refused)
    total = f"{args.out}: {len(outcome.added)} added, {len(outcome.unchanged)} already there"
    print(*(f"added {name}" for name in outcome.added), total, sep="\n")
    for name in outcome.unplaced:
        print(f"wheelmatrix: {name} serves no cell, so only simple/ lists it", file=sys.stderr)
    return 0


def _which(args: argparse.Namespace) -> int:
    here = running_environment()
    try:
        print(*which(args.name, Index(args.index), here, args.cuda, args.installer), sep="\n")
    except NoWheelError as error:
        # The reason is the index's own text.
        print(f"wheelmatrix: {''.join(filter(str.isprintable, str(error)))}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wheelmatrix",
        description="Drafts, plans, verifies and indexes a matrix of wheels.",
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

    def add_torch_index(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "--torch-index",
            metavar="WHERE",
            help="pytorch, pypi, a URL with pages like cu130/torch/, or a folder of wheels",
        )

    summary = "Make a repository of wheels, or bring one up to this version."
    start = commands.add_parser("init", help=summary, description=summary)
    start.set_defaults(run=_init)
    start.add_argument("folder", type=Path, metavar="FOLDER")

    draft = add_command("add", "Draft a package.yml. This runs the package's setup.py.")
    draft.set_defaults(run=_add)
    draft.add_argument("origin", metavar="SOURCE", help="NAME==VERSION, a path, or a URL[@REF]")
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
    plan.set_defaults(run=_plan)
    add_choice_of_cells(plan)
    plan.add_argument("--format", choices=FORMATS, default="table")
    plan.add_argument(
        "--builds-per-job", type=int, metavar="N", help="share the wheels out among GitHub's jobs"
    )

    build = add_command(
        "build", "Build and verify the wheels that this machine can, and list them."
    )
    build.set_defaults(run=_build)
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
    verify.set_defaults(run=_verify)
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
    index.set_defaults(run=_index)
    index.add_argument("out", type=Path, metavar="OUT", help="the index's folder")
    index.add_argument("--skip-existing", action="store_true", help="even if the bytes differ")
    index.add_argument(
        "--files-url", metavar="URL", help="link to the new wheels there, and keep no copy in OUT"
    )

    summary = "Print the commands that install a published package into this environment."
    find = commands.add_parser("which", help=summary, description=summary)
    find.set_defaults(run=_which)
    find.add_argument("name", metavar="NAME")
    find.add_argument("--index", required=True, metavar="URL", help="what `index` wrote, as served")
    find.add_argument("--cuda", type=parse_cuda, help="(default: torch's, or else the newest)")
    find.add_argument("--installer", choices=INSTALLERS, default="pip")

    tables = add_command(
        "refresh", "Update the tables of what torch shipped, and list what to decide."
    )
    tables.set_defaults(run=_refresh)
    tables.add_argument(
        "--index", metavar="URL", help="has pages like cu128/torch/ (default: PyTorch's)"
    )
    tables.add_argument(
        "--table", type=Path, help="the release table to write (default: the one in use)"
    )
    tables.add_argument("--dry-run", action="store_true", help="only show the difference")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    # `bazel run` starts a program among its own files.
    if started_in := os.environ.get("BUILD_WORKING_DIRECTORY"):
        os.chdir(started_in)
    args = _parser().parse_args(arguments)
    try:
        status: int = args.run(args)
        sys.stdout.flush()
        return status
    except MatrixError as error:
        print(f"wheelmatrix: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A verdict that nobody read is no pass.
        return 0 if args.run in (_plan, _refresh) else 2
    except KeyboardInterrupt:
        return 130
