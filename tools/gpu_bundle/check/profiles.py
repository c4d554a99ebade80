"""Each model's time by kernel, as the GPU saw it, and by operator, as pterun does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tools.gpu_bundle.check.cases import Case, Setup
from tools.gpu_bundle.check.eager import inputs_of
from tools.gpu_bundle.check.language_models import LARGE
from tools.gpu_bundle.check.report import table
from tools.gpu_bundle.check.results import PROFILE, Figures

_CALLS = 5


def _totals(heading: str, events: Iterable[tuple[str, float]]) -> str:
    """Of the (name, microseconds) of all the calls, for one call."""
    times = defaultdict(list)
    for name, microseconds in events:
        times[name].append(microseconds)
    rows: list[Figures] = [
        {heading: name[:110], "count": len(each) / _CALLS, "microseconds": sum(each) / _CALLS}
        for name, each in sorted(times.items(), key=lambda item: -sum(item[1]))
    ]
    return table(rows) if rows else f"No {heading} was seen."


def _profile(setup: Setup, path: Path, inputs: list[Any], precision: str = "f32") -> Figures:
    method = setup.load(path, precision=precision).load_method("forward")
    for _ in range(3):
        method(*inputs)
    # CUPTI sees every kernel of the process, in a CUDA graph too.
    kinds = torch.profiler.ProfilerActivity
    wanted = kinds.CPU if setup.torch_device == "cpu" else kinds.CUDA
    with torch.profiler.profile(activities=[wanted]) as profiler:
        for _ in range(_CALLS):
            method(*inputs)
    on_gpu = [e for e in profiler.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    kernels = [(event.name, event.time_range.elapsed_us()) for event in on_gpu]
    operators = [
        (f"{event.operator} {list(event.output_shape)}", event.duration_ns / 1e3)
        for _ in range(_CALLS)
        for event in method.profile(inputs)
    ]
    return {
        "kernels and copies": len(kernels) / _CALLS,
        "their milliseconds": sum(microseconds for _, microseconds in kernels) / _CALLS / 1e3,
        PROFILE: f"{_totals('kernel', kernels)}\n\n{_totals('operator', operators)}",
    }


def _model(setup: Setup, name: str, precision: str) -> Figures:
    inputs = inputs_of(setup.data, name, setup.torch_device)
    return _profile(setup, setup.data / f"{name}.portable.pte", inputs, precision)


def cases(setup: Setup) -> Iterator[Case]:
    for name in setup.models():
        yield Case(name, partial(_model, setup, name, "f32"))
    step = [np.array([[1]]), np.array([8])]
    yield Case(f"{LARGE}, one token", partial(_profile, setup, setup.data / f"{LARGE}.pte", step))
    for name in setup.models():
        yield Case(f"{name} in bf16", partial(_model, setup, name, "bf16"))
