"""Run a method on .npy or .npz files, and write its outputs to an .npz."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import pterun
from pterun.cli import calling, files, terminal
from pterun.cli.inputs import read_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    calling.add_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE.npz",
        help="gets out0, out1 and so on; without it they are printed",
    )  # fmt: skip


def _storable(output: Any) -> Any:
    """An .npz has no bfloat16, and float32 holds it exactly."""
    array = np.asarray(output)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def main(program: pterun.Program, options: argparse.Namespace) -> int:
    metadata = program.metadata(options.method)
    inputs = read_inputs(options.inputs, metadata)
    outputs = calling.load_method(program, options).execute(inputs)
    arrays = {i: _storable(value) for i, value in enumerate(outputs) if value is not None}
    if options.output:
        with files.replacing(options.output, calling.sources(options)) as file:
            np.savez(file, **{f"out{index}": array for index, array in arrays.items()})
    for index, array in arrays.items():
        label = terminal.label(f"out{index}", metadata.output_names[index])
        print(f"{label}: {array.dtype}{list(array.shape)}")
        if not options.output:
            print(array)
    return 0
