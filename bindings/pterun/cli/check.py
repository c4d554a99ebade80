"""Run the cases that a .bpte holds, and compare the answers."""

import argparse
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import pterun
from pterun import _tensors
from pterun.cli import terminal

_HALVES = ("float16", "bfloat16")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tolerance", type=float, metavar="SHARE",
        help="of an output's largest element; default: 1e-4, or 1e-2 in half precision",
    )  # fmt: skip


def _value(stored: Any) -> Any:
    if not isinstance(stored, tuple):
        return stored
    dtype, shape, contents = stored
    if dtype == "bfloat16":
        return _tensors.to_bfloat16(np.frombuffer(contents, np.uint16), "a bundled tensor").reshape(
            shape
        )
    return np.frombuffer(contents, dtype).reshape(shape)


def _problem(actual: Any, expected: Any, tolerance: float | None) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "biu":
        wrong = np.count_nonzero(actual != expected)
        return f"differs in {wrong} of {expected.size} elements" if wrong else None
    if tolerance is None:
        tolerance = 1e-2 if expected.dtype.name in _HALVES else 1e-4
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    bound = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    far = ~np.isclose(actual, expected, rtol=0, atol=bound, equal_nan=True)
    if not far.any():
        return None
    return (
        f"is off by {np.abs(actual[far] - expected[far]).max():.3g}, where {bound:.3g} would pass"
    )


def _problems(outputs: list[Any], expected: list[Any], tolerance: float | None) -> Iterator[str]:
    if len(outputs) != len(expected):
        yield f"there are {len(outputs)} outputs, not {len(expected)}"
        return
    for index, pair in enumerate(zip(outputs, expected, strict=True)):
        if problem := _problem(np.asarray(pair[0]), np.asarray(pair[1]), tolerance):
            yield f"output {index} {problem}"


def main(program: pterun.Program, options: argparse.Namespace) -> int:
    if options.tolerance is not None and not 0 <= options.tolerance < np.inf:
        raise pterun.InputError(f"--tolerance is {options.tolerance}, but must be from 0 up")
    status, cases = 0, map(program._file.native.bundled_case, itertools.count())
    for index, case in enumerate(cases):
        if case is None and index == 0:
            raise pterun.InputError(f"{options.model} has no bundled cases; a .bpte holds those")
        if case is None:
            break
        method, inputs, expected = case
        outputs = program.load_method(method).execute(list(map(_value, inputs)))
        problems = list(_problems(outputs, list(map(_value, expected)), options.tolerance))
        print(f"case {index}, {terminal.escaped(method)}: {'; '.join(problems) or 'ok'}")
        status |= bool(problems)
    return status
