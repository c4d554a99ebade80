"""The options of the commands that call a method."""

import argparse
from pathlib import Path

import pterun
from pterun.cli.inputs import InputFile
from pterun.program import PRECISIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", type=InputFile.parse, nargs="*", metavar="INPUT",
        help="FILE.npz, FILE.npy or NAME=FILE.npy",
    )  # fmt: skip
    parser.add_argument("--method", default="forward", help="default: forward")
    parser.add_argument("--threads", type=int, metavar="N")
    parser.add_argument("--precision", choices=PRECISIONS, default="f32", help="default: f32")


def load_method(program: pterun.Program, options: argparse.Namespace) -> pterun.Method:
    if options.threads is not None:
        pterun.set_num_threads(options.threads)
    return program.load_method(options.method)


def sources(options: argparse.Namespace) -> list[Path]:
    arrays = [file.path for file in options.inputs]
    return [options.model, *arrays, *(options.data or ()), *(options.library or ())]
