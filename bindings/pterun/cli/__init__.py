"""The pterun command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import pterun
from pterun.cli import bench, chat, check, generate, inspect, run, terminal

_SDK_FOLDERS = {"cmake": "lib/cmake/pterun", "pkgconfig": "lib/pkgconfig"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise pterun.InputError(f"{message} (see `{self.prog} --help`)")


def _limit(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    try:
        return name, int(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=N, with a whole number") from None


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    commands = {
        "inspect": inspect,
        "run": run,
        "bench": bench,
        "check": check,
        "generate": generate,
        "chat": chat,
    }
    if arguments and (command := commands.get(arguments[0])):
        parser = _Parser(prog=f"pterun {arguments[0]}", description=command.__doc__)
        parser.set_defaults(action=command.main)
        parser.add_argument("model", type=Path, metavar="MODEL.pte")
        parser.add_argument(
            "--data", type=Path, action="append", metavar="FILE.ptd", help="its outside weights"
        )
        parser.add_argument(
            "--library", type=Path, action="append", metavar="FILE", help="a plugin to load first"
        )
        parser.add_argument(
            "--limit", type=_limit, action="append", metavar="NAME=N",
            help=f"change a limit: {', '.join(pterun.get_limits())}",
        )  # fmt: skip
        parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N; default: cpu")
        parser.set_defaults(precision="f32")
        command.add_arguments(parser)
        # Subparsers cannot take files after options.
        return parser.parse_intermixed_args(arguments[1:])

    parser = _Parser(
        prog="pterun",
        description="Runs ExecuTorch .pte models.",
        epilog="commands:\n"
        + "\n".join(f"  {name:9} {module.__doc__}" for name, module in commands.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(action=None)
    parser.add_argument("--version", action="version", version=f"pterun {pterun.__version__}")
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("command", nargs="?", choices=commands)
    for tool, folder in _SDK_FOLDERS.items():
        choice.add_argument(
            f"--{tool}-dir", dest="folder", action="store_const", const=folder,
            help=f"print the folder of the {tool} files",
        )  # fmt: skip
    return parser.parse_args(arguments)


def _print_sdk_folder(folder: str) -> None:
    path = Path(pterun.__file__).parent / folder
    if not path.is_dir():
        raise pterun.UnsupportedError("this is a static build, with no libraries to link")
    print(path.as_posix())


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may be in any script.
    status = 0
    try:
        options = _parse(sys.argv[1:] if arguments is None else arguments)
        if options.action:
            pterun.set_limits(**dict(options.limit or ()))
            for library in options.library or ():
                pterun.load_library(library)
            program = pterun.load(
                options.model, data=options.data, precision=options.precision, device=options.device
            )
            status = options.action(program, options)
        else:
            _print_sdk_folder(options.folder)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (pterun.Error, OSError, MemoryError) as error:
        message = " ".join(str(error).splitlines()) or "out of memory"
        print("pterun:", terminal.escaped(message), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status
