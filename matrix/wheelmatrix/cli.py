"""The wheelmatrix command. Its status is 0, 1 if a check failed, or 2 if it could not check."""

import argparse
import os
import sys
from collections.abc import Sequence

from wheelmatrix.arguments import parser
from wheelmatrix.axes import LINUX, names_release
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
from wheelmatrix.selection import left_out, select
from wheelmatrix.settings import Settings, read_settings
from wheelmatrix.verify import Gate
from wheelmatrix.verify.importing import Importer
from wheelmatrix.verify.machines import HOST, Tools
from wheelmatrix.verify.report import REPORT_FORMATS, as_text, exit_status
from wheelmatrix.wheel_name import find_wheels
from wheelmatrix.which import which


def _init(args: argparse.Namespace) -> int:
    print(*init(args.folder), sep="\n")
    print("There, run `wheelmatrix add NAME==VERSION`, and then `./bazelw build //wheels:all`.")
    return 0


def _chosen_cells(args: argparse.Namespace, settings: Settings) -> list[Cell]:
    packages = read_packages(args.packages, settings)
    every = [cell for package in packages for cell in expand(package, settings)]
    cells = select(every, vars(args))
    for name in left_out(every, cells, args.package or ()):
        print(f"wheelmatrix: the other filters leave no cell of {name}", file=sys.stderr)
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


_COMMANDS = {
    "add": _add,
    "build": _build,
    "index": _index,
    "init": _init,
    "plan": _plan,
    "refresh": _refresh,
    "verify": _verify,
    "which": _which,
}


def main(arguments: Sequence[str] | None = None) -> int:
    # `bazel run` starts a program among its own files.
    if started_in := os.environ.get("BUILD_WORKING_DIRECTORY"):
        os.chdir(started_in)
    args = parser().parse_args(arguments)
    try:
        status = _COMMANDS[args.command](args)
        sys.stdout.flush()
        return status
    except MatrixError as error:
        print(f"wheelmatrix: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A verdict that nobody read is no pass.
        return 0 if args.command in ("plan", "refresh") else 2
    except KeyboardInterrupt:
        return 130
