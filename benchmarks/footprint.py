"""What it costs to get to a first result, and what the memory can deliver. For Linux."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.engines import Engine
from benchmarks.timing import new_process, read_case


class Start(NamedTuple):
    seconds: float  # From starting Python.
    peak_mib: float
    # These two leave out Python, numpy and the inputs.
    own_seconds: float
    own_mib: float  # Resident afterwards.


def _mebibytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def _first_result(engine: Engine, stem: Path, started: float) -> Start:
    inputs, _ = read_case(stem)
    before, resident = time.monotonic(), _mebibytes("VmRSS")
    [call] = engine.load(engine, f"{stem}{engine.suffix}")
    call(inputs)
    now = time.monotonic()
    return Start(now - started, _mebibytes("VmHWM"), now - before, _mebibytes("VmRSS") - resident)


def measure_start(engine: Engine, stem: Path) -> Start:
    """The medians of five new processes."""
    starts = []
    for _ in range(5):
        with new_process() as process:
            starts.append(process.submit(_first_result, engine, stem, time.monotonic()).result())
    return Start(*map(statistics.median, zip(*starts, strict=True)))


def read_bandwidth(threads: int, passes: int = 10) -> float:
    """Bytes a second: the best of some passes over 1 GiB."""
    parts = np.array_split(np.ones(1 << 28, np.int32), threads)
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(passes):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            seconds.append(time.perf_counter() - start)
    return (1 << 30) / min(seconds)
