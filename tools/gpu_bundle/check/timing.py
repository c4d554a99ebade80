"""Times calls by the wall clock, in rounds, so that a change in the machine falls on them all."""

import statistics
import time
from collections.abc import Callable, Mapping

from tools.gpu_bundle.check.cases import Setup

_ROUNDS = 9
_TURN_SECONDS = 0.02


def milliseconds(setup: Setup, calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The median call of each, until the GPU has finished it."""

    def timed(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        setup.synchronize()
        return time.perf_counter() - start

    # A rehearsal's calls are long, and its times mean nothing.
    is_rehearsal = setup.torch_device == "cpu"
    for call in list(calls.values()) * (1 if is_rehearsal else 5):
        timed(call)
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for name, call in list(calls.items()) * (1 if is_rehearsal else _ROUNDS):
        end = time.perf_counter() + _TURN_SECONDS
        seconds[name].append(timed(call))
        while time.perf_counter() < end:
            seconds[name].append(timed(call))
    return {name: statistics.median(times) * 1e3 for name, times in seconds.items()}
