"""Times engines on one model. Each has a process of its own, and they take turns."""

import contextlib
import itertools
import multiprocessing
import os
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import models
from benchmarks.engines import Call, Engine

ROUNDS = 15
TURN_SECONDS = 0.15
# Long enough for the last engine's threads to stop spinning.
PAUSE_SECONDS = 0.08


class Result(NamedTuple):
    milliseconds: float  # The median.
    error: float  # The largest, relative to eager PyTorch's largest output.


_call: Call
_inputs: Iterator[list[Any]]


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def read_case(stem: Path) -> tuple[list[Any], Any]:
    """The inputs, and eager's answer."""
    case = dict(np.load(f"{stem}.npz"))
    expected = case.pop("out0")
    return list(case.values()), expected


def _load(engine: Engine, stem: Path) -> float:
    global _call, _inputs
    os.environ["PTERUN_ISA"] = engine.isa
    inputs, expected = read_case(stem)
    _call, _inputs = engine.load(engine, f"{stem}{engine.suffix}"), itertools.repeat(inputs)
    if decoder := models.DECODERS.get(stem.name):
        # A stride, so that even a short run meets a full cache as often as an empty one.
        positions = (37 * step % decoder.capacity for step in itertools.count())
        _inputs = ([inputs[0], np.array([position])] for position in positions)
    return float(np.abs(_call(next(_inputs)) - expected).max() / np.abs(expected).max())


def _take_turn() -> list[float]:
    stamps = [time.perf_counter()]
    while stamps[-1] - stamps[0] < TURN_SECONDS:
        _call(next(_inputs))
        stamps.append(time.perf_counter())
    return list(np.diff(stamps) * 1e3)


def measure(stem: Path, engines: Sequence[Engine]) -> list[Result]:
    """Taking turns lets a change in the machine's load fall on all of them."""
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(new_process()) for _ in engines]
        loads = [p.submit(_load, e, stem) for p, e in zip(processes, engines, strict=True)]
        errors = [load.result() for load in loads]
        times: list[list[float]] = [[] for _ in engines]
        for process, samples in list(zip(processes, times, strict=True)) * ROUNDS:
            time.sleep(PAUSE_SECONDS)
            samples += process.submit(_take_turn).result()
    return list(map(Result, map(statistics.median, times), errors))
