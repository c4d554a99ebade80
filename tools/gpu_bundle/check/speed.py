"""The models' speed. In a column "x NAME", 2 means that pterun takes half of NAME's time."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

import pterun
from tools.gpu_bundle.check.cases import Case, Setup, assert_within
from tools.gpu_bundle.check.eager import Eager, inputs_of
from tools.gpu_bundle.check.results import Figures
from tools.gpu_bundle.check.timing import milliseconds


def _for_each_model(setup: Setup, run: Callable[[Setup, str], Figures]) -> Iterator[Case]:
    return (Case(name, partial(run, setup, name)) for name in setup.models())


def _compile(setup: Setup, name: str) -> Figures:
    """Fills torch's cache, and marks the model as one that compiles in time."""
    eager = Eager(setup.data, name, setup.torch_device)
    inputs = inputs_of(setup.data, name, setup.torch_device)
    start, compiled = time.perf_counter(), eager.compiled()
    for _ in range(3):
        assert_within(1e-3, compiled(*inputs), eager(*inputs), "torch.compile's answer")
    (setup.data / f"{name}.compiled").touch()
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    return {"seconds": time.perf_counter() - start, "CUDA graphs skipped": skips}


def compilations(setup: Setup) -> Iterator[Case]:
    return _for_each_model(setup, _compile)


def _latency(setup: Setup, name: str) -> Figures:
    """Inputs and outputs are on the GPU, but in the column "numpy". Nothing uses TF32."""
    eager = Eager(setup.data, name, setup.torch_device)
    inputs = inputs_of(setup.data, name, setup.torch_device)
    path = setup.data / f"{name}.portable.pte"
    program = setup.load(path)
    calls: dict[str, Callable[[], object]] = {
        "pterun": partial(program, *inputs),
        "eager": partial(eager, *inputs),
    }
    if (setup.data / f"{name}.compiled").exists():
        calls["compiled"] = partial(eager.compiled(), *inputs)
    calls |= {
        "numpy": partial(program, *(x.cpu().numpy() for x in inputs)),
        "XNNPACK file": partial(setup.load(setup.data / f"{name}.xnnpack.pte"), *inputs),
        "bf16": partial(setup.load(path, precision="bf16"), *inputs),
    }
    times = milliseconds(setup, calls)
    ratios = {f"x {p}": times[p] / times["pterun"] for p in ("eager", "compiled") if p in times}
    return {**times, **ratios, "x eager, in bf16": times["eager"] / times["bf16"]}


def latencies(setup: Setup) -> Iterator[Case]:
    return _for_each_model(setup, _latency)


def _start(setup: Setup, name: str) -> Figures:
    inputs = setup.data / f"{name}.npz"
    np.savez(inputs, *(x.numpy() for x in inputs_of(setup.data, name, "cpu")))
    script = Path(__file__).with_name("first_result.py")
    path = setup.data / f"{name}.portable.pte"
    command = [sys.executable, str(script), str(path), str(inputs), setup.device]
    last = started = time.time()
    stamps = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    figures: Figures = {}
    for step, stamp in stamps.items():
        figures[step], last = stamp - last, stamp
    return figures | {"in all": last - started}


def starts(setup: Setup) -> Iterator[Case]:
    return _for_each_model(setup, _start)


def _scaling(setup: Setup, name: str) -> Figures:
    program = pterun.load(setup.data / f"{name}.portable.pte")
    inputs, cores = inputs_of(setup.data, name, "cpu"), len(os.sched_getaffinity(0))
    seconds: dict[int, list[float]] = {n: [] for n in (1, 2, 4, 8, 16, 32) if n <= cores}
    for threads in list(seconds) * 3:
        pterun.set_num_threads(threads)
        program(*inputs)
        start = time.perf_counter()
        program(*inputs)
        seconds[threads].append(time.perf_counter() - start)
    times = {threads: statistics.median(each) * 1e3 for threads, each in seconds.items()}
    return {**{str(n): ms for n, ms in times.items()}, "x one thread": times[1] / times[max(times)]}


def scaling(setup: Setup) -> Iterator[Case]:
    return _for_each_model(setup, _scaling)
