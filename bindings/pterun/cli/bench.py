"""Time a method, on zeros unless files are given."""

import argparse
import json
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import pterun
from pterun.cli import calling, files
from pterun.cli.inputs import read_inputs

_WARM_UP_CALLS = 2
_FEWEST_CALLS = 5
_PROFILED_CALLS = 20


def _positive(kind: Callable[[str], Any]) -> Callable[[str], Any]:
    def positive(text: str) -> Any:
        if not 0 < (number := kind(text)) < math.inf:
            raise ValueError(text)
        return number

    return positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    calling.add_arguments(parser)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=_positive(float), default=2.0, help="default: 2")
    length.add_argument("--calls", type=_positive(int), metavar="N")
    parser.add_argument("--profile", action="store_true", help="print the time per operator")
    parser.add_argument("--trace", type=Path, metavar="FILE.json", help="write one for Perfetto")


def _zeros(info: pterun.ValueInfo) -> Any:
    if not info.tensor:
        return info.example
    try:
        # np.zeros would map one page many times over, which reads faster than real inputs do.
        return np.full(info.tensor.sizes(), 0, info.tensor.dtype_name())
    except TypeError:
        raise pterun.UnsupportedError(f"numpy cannot make an input of {info.tensor}") from None


def _time_calls(call: Callable[[], object], options: argparse.Namespace) -> list[float]:
    """In milliseconds."""
    times: list[float] = []
    deadline = time.perf_counter() + (0 if options.calls else options.seconds)
    while (start := time.perf_counter()) < deadline or len(times) < (
        options.calls or _FEWEST_CALLS
    ):
        call()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def _print_profile(calls: Sequence[list[pterun.Event]]) -> None:
    rows = []
    by_operator: dict[str, list[list[int]]] = defaultdict(lambda: [[] for _ in calls])
    for index, events in enumerate(calls):
        for event in events:
            by_operator[event.operator][index].append(event.duration_ns)
    for name, durations in by_operator.items():
        rows.append((statistics.median(map(sum, durations)), len(durations[-1]), name))
    total = sum(row[0] for row in rows) or 1
    print(f"\n{'median ms':>10} {'share':>6} {'calls':>6}  operator")
    for nanoseconds, count, name in sorted(rows, reverse=True):
        print(f"{nanoseconds / 1e6:10.3f} {nanoseconds / total:6.1%} {count:6}  {name}")


def _trace(method: str, events: Sequence[pterun.Event]) -> dict[str, Any]:
    """The Trace Event format, whose times are in microseconds."""

    def span(name: str, start: int, duration: int, **details: Any) -> dict[str, Any]:
        times = {"ts": start / 1e3, "dur": duration / 1e3}
        return {"name": name, "ph": "X", "pid": 1, "tid": 1, **times, "args": details}

    end = max((event.start_ns + event.duration_ns for event in events), default=0)
    spans = [
        span(name, start, duration, instruction=instruction, output_shape=shape)
        for name, instruction, start, duration, shape in events
    ]
    return {"traceEvents": [span(method, 0, end + 1), *spans]}


def main(program: pterun.Program, options: argparse.Namespace) -> int:
    metadata = program.metadata(options.method)
    start = time.perf_counter()
    method = calling.load_method(program, options)
    load_time = (time.perf_counter() - start) * 1e3
    if options.inputs:
        inputs = read_inputs(options.inputs, metadata)
    else:
        inputs = list(map(_zeros, metadata.inputs))

    for _ in range(_WARM_UP_CALLS):
        method.execute(inputs)
    times = _time_calls(lambda: method.execute(inputs), options)
    low, median, high = np.percentile(times, [10, 50, 90])
    cpu = f"{pterun.get_num_threads()} threads, {pterun.get_isa()}"
    print(f"{options.method}: {cpu if options.device.startswith('cpu') else options.device}")
    print(f"load    {load_time:.3f} ms")
    print(f"median  {median:.3f} ms over {len(times)} calls")
    print(f"spread  {low:.3f} to {high:.3f} ms (10th to 90th percentile), best {min(times):.3f} ms")

    if options.profile or options.trace:
        calls = [method.profile(inputs) for _ in range(min(len(times), _PROFILED_CALLS))]
        if options.profile:
            _print_profile(calls)
        if options.trace:
            with files.replacing(options.trace, calling.sources(options)) as file:
                file.write(json.dumps(_trace(options.method, calls[-1])).encode())
    return 0
