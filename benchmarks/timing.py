"""Times engines on one model. Each has processes of its own, and they take turns."""

import contextlib
import itertools
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import models
from benchmarks.engines import Call, Engine


@dataclass(frozen=True)
class Schedule:
    rounds: int = 15
    turn_seconds: float = 0.15
    # Long enough for the last engine's threads to stop spinning.
    pause_seconds: float = 0.08
    clock: Callable[[], float] = time.perf_counter


class Result(NamedTuple):
    milliseconds: float  # The median call.
    error: float  # The largest, relative to eager PyTorch's largest output.
    turn_rates: list[float]  # Calls a second by all callers together, in each turn.

    @property
    def per_second(self) -> float:
        return statistics.median(self.turn_rates)


class _Caller(NamedTuple):
    call: Call
    inputs: Iterator[list[Any]]


_callers: list[_Caller]
_caller_threads: ThreadPoolExecutor


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def read_case(stem: Path) -> tuple[list[Any], Any]:
    """The inputs, and eager's answer."""
    case = dict(np.load(f"{stem}.npz"))
    expected = case.pop("out0")
    return list(case.values()), expected


def _endless_inputs(stem: Path, inputs: list[Any]) -> Iterator[list[Any]]:
    if decoder := models.DECODERS.get(stem.name):
        # A stride, so that even a short run meets a full cache as often as an empty one.
        positions = (37 * step % decoder.capacity for step in itertools.count())
        return ([inputs[0], np.array([position])] for position in positions)
    return itertools.repeat(inputs)


def _load(engine: Engine, stem: Path) -> float:
    """Returns the error of a first call."""
    global _callers, _caller_threads
    os.environ["PTERUN_ISA"] = engine.isa
    if engine.cpus:
        os.sched_setaffinity(0, engine.cpus)
    inputs, expected = read_case(stem)
    calls = engine.load(engine, f"{stem}{engine.suffix}")
    _callers = [_Caller(call, _endless_inputs(stem, inputs)) for call in calls]
    _caller_threads = ThreadPoolExecutor(len(calls))
    errors = [np.abs(call(next(given)) - expected).max() for call, given in _callers]
    return float(np.max(errors) / np.abs(expected).max())


def _take_turn(schedule: Schedule) -> list[list[float]]:
    """The seconds of each caller's calls."""
    finished: list[_Caller] = []

    def run(caller: _Caller) -> list[float]:
        try:
            # An engine that queues its calls would show the first one without its wait.
            if len(_callers) > 1:
                caller.call(next(caller.inputs))
            stamps = [schedule.clock()]
            while stamps[-1] - stamps[0] < schedule.turn_seconds:
                caller.call(next(caller.inputs))
                stamps.append(schedule.clock())
        finally:
            finished.append(caller)
        # Or the other callers' last calls would have the machine to themselves.
        while len(finished) < len(_callers):
            caller.call(next(caller.inputs))
        return list(np.diff(stamps))

    if len(_callers) == 1:
        return [run(_callers[0])]
    return list(_caller_threads.map(run, _callers))


def _summarize(turns: list[list[list[float]]], error: float) -> Result:
    median = statistics.median(call for turn in turns for caller in turn for call in caller)
    rates = [sum(len(caller) / sum(caller) for caller in turn) for turn in turns]
    return Result(median * 1e3, error, rates)


def measure(stem: Path, engines: Sequence[Engine], schedule: Schedule) -> list[Result]:
    """Taking turns lets a change in the machine's load fall on all of them."""
    with contextlib.ExitStack() as stack:
        groups = [[stack.enter_context(new_process()) for _ in range(e.processes)] for e in engines]
        loads = [
            [process.submit(_load, engine, stem) for process in group]
            for group, engine in zip(groups, engines, strict=True)
        ]
        errors = [float(np.max([load.result() for load in group])) for group in loads]
        turns: list[list[list[list[float]]]] = [[] for _ in engines]
        for group, taken in list(zip(groups, turns, strict=True)) * schedule.rounds:
            time.sleep(schedule.pause_seconds)
            running = [process.submit(_take_turn, schedule) for process in group]
            taken.append([caller for turn in running for caller in turn.result()])
    return list(map(_summarize, turns, errors))


def relative_speed(ours: Sequence[Result], theirs: Sequence[Result]) -> float:
    """The median ratio of turns that were taken side by side."""
    return statistics.median(
        our_rate / their_rate
        for our_result, their_result in zip(ours, theirs, strict=True)
        for our_rate, their_rate in zip(our_result.turn_rates, their_result.turn_rates, strict=True)
    )
