"""Times single layers on one thread, against the faster of eager PyTorch and ExecuTorch."""

import argparse
import contextlib
import functools
import logging
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

import pterun
from benchmarks.drawn_layers import drawn_families
from benchmarks.layer_cases import FAMILIES, Case

LIMIT = 1.25
KINDS = ("portable", "xnnpack", "int8")


class Timing(NamedTuple):
    case: str
    kind: str
    seconds: float
    peer_seconds: float

    @property
    def ratio(self) -> float:
        return self.seconds / self.peer_seconds


class _Layer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def make(case: Case) -> tuple[Any, tuple[Any, ...]]:
    torch.manual_seed(0)
    function, *inputs = case()
    return _Layer(function).eval(), tuple(inputs)


def _export(module: Any, inputs: tuple[Any, ...], kind: str) -> bytes:
    """Empty if the layer has no such form."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

    from benchmarks.export import to_int8

    if kind == "int8":
        has_filters = any(weight.dim() > 1 for weight in module.parameters())
        if not has_filters or inputs[0].dtype != torch.float32:
            return b""
        module = to_int8(module, inputs, is_dynamic=False)
    edge = to_edge_transform_and_lower(
        torch.export.export(module, inputs),
        partitioner=[] if kind == "portable" else [XnnpackPartitioner()],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    return bytes(edge.to_executorch().buffer)


def files_of(name: str, case: Case, folder: Path) -> dict[str, Path]:
    paths = {kind: folder / f"{name}.{kind}.pte" for kind in KINDS}
    for kind, path in paths.items():
        if path.exists():
            continue
        try:
            path.write_bytes(_export(*make(case), kind))
        except Exception as error:  # The exporter's are of any class.
            print(f"{name}, {kind}: does not export: {error!r:.200}")
            path.write_bytes(b"")
    return {kind: path for kind, path in paths.items() if path.stat().st_size}


def _executorch(path: Path, inputs: tuple[Any, ...]) -> Callable[[], Any] | None:
    """None if it cannot run the file."""
    from executorch.extension.pybindings import portable_lib

    portable_lib._unsafe_reset_threadpool(1)
    with contextlib.suppress(RuntimeError):
        call = functools.partial(portable_lib._load_for_executorch(str(path)).forward, inputs)
        call()
        return call
    return None


def _best_seconds(calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Each turn is two calls, so that the second finds its data in the caches."""
    best = dict.fromkeys(calls, float("inf"))
    for turn in range(rounds):
        for name, call in calls.items():
            is_hopeless = (
                turn > 0 and name.startswith("executorch") and best[name] > 3 * best["eager"]
            )
            for _ in range(0 if is_hopeless else 2):
                start = time.thread_time()
                call()
                best[name] = min(best[name], time.thread_time() - start)
    return best


def measure(name: str, case: Case, files: dict[str, Path], rounds: int) -> Iterator[Timing]:
    module, inputs = make(case)
    calls: dict[str, Callable[[], Any]] = {"eager": functools.partial(module, *inputs)}
    expected = calls["eager"]()
    for kind, path in files.items():
        calls[kind] = functools.partial(pterun.load(path, threads=1), *inputs)
        error = (calls[kind]()[0] - expected).double().norm() / expected.double().norm()
        assert error <= (0.1 if kind == "int8" else 1e-5), f"{kind} is off by {error:.1e}"
        if kind != "portable" and (call := _executorch(path, inputs)):
            calls[f"executorch {kind}"] = call
    best = _best_seconds(calls, rounds)
    for kind in files:
        theirs = best.get("executorch int8" if kind == "int8" else "executorch xnnpack")
        yield Timing(name, kind, best[kind], min(best["eager"], theirs or best["eager"]))


def _summary(name: str, timings: list[Timing]) -> str:
    worst = max(timings, key=lambda timing: timing.ratio)
    mean = statistics.geometric_mean(timing.ratio for timing in timings)
    slow = sum(timing.ratio > LIMIT for timing in timings)
    return (
        f"| {name} | {len(timings)} | {mean:.2f}x | {slow} "
        f"| {worst.ratio:.2f}x: {worst.case}, {worst.kind} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the exported files")
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seed", type=int, help="times random layers in place of the listed ones")
    parser.add_argument("--count", type=int, default=280, help="of random layers")
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    options.folder.mkdir(parents=True, exist_ok=True)

    timings: list[Timing] = []
    failures = 0
    families = FAMILIES if options.seed is None else drawn_families(options.seed, options.count)
    cases = {name: case for family in families.values() for name, case in family.items()}
    exported = {
        name: files_of(name, cases[name], options.folder) for name in options.cases or cases
    }
    for name, files in exported.items():
        try:
            found = list(measure(name, cases[name], files, options.rounds))
        except (pterun.Error, AssertionError) as error:
            print(f"{name:20} {' '.join(str(error).split()):.200}")
            failures += 1
            continue
        timings += found
        cells = (f"{t.kind} {t.seconds * 1e3:7.3f} ms {t.ratio:5.2f}x" for t in found)
        print(f"{name:20}", *cells, sep="  ", flush=True)

    print(f"\n| Layers | Files | Geometric mean | Over {LIMIT}x | Worst |\n|---|--:|--:|--:|---|")
    for family, members in (families | {"all": cases}).items():
        if some := [timing for timing in timings if timing.case in members]:
            print(_summary(family, some))
    raise SystemExit(bool(failures) or any(timing.ratio > LIMIT for timing in timings))


if __name__ == "__main__":
    main()
