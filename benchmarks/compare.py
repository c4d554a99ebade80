"""Exports the models that FOLDER lacks, and times pterun against its peers on them.

Prints a Markdown table of median milliseconds. Needs pterun and requirements.txt of this folder.
"""

import argparse
import contextlib
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}

import numpy as np

from benchmarks import engines, models

ROUNDS = 5
TURN_SECONDS = 0.5
# Long enough for the last engine's threads to stop spinning.
PAUSE_SECONDS = 0.15
TOLERANCE = 1e-4

Medians = dict[str, dict[str, float]]  # By model, then by engine.

_call: engines.Call


def _load(engine: str, stem: Path, threads: int) -> float:
    """In the engine's process. Returns the largest error, relative to eager's largest output."""
    global _call
    suffix, load = engines.ENGINES[engine]
    case = dict(np.load(f"{stem}.npz"))
    expected = case.pop("out0")
    _call = load(f"{stem}{suffix}", list(case.values()), threads)
    return float(np.abs(_call() - expected).max() / np.abs(expected).max())


def _take_turn() -> list[float]:
    stamps = [time.perf_counter()]
    while stamps[-1] - stamps[0] < TURN_SECONDS:
        _call()
        stamps.append(time.perf_counter())
    return list(np.diff(stamps) * 1e3)


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def measure(stem: Path, threads: int) -> dict[str, float]:
    """The engines take turns, so a change in the machine's load falls on all of them."""
    with contextlib.ExitStack() as stack:
        processes = {engine: stack.enter_context(_process()) for engine in engines.ENGINES}
        for engine, process in processes.items():
            if not (error := process.submit(_load, engine, stem, threads).result()) <= TOLERANCE:
                raise SystemExit(f"{engine} is off by {error:.1e} on {stem.name}")
        times: dict[str, list[float]] = {engine: [] for engine in processes}
        for engine, process in list(processes.items()) * ROUNDS:
            time.sleep(PAUSE_SECONDS)
            times[engine] += process.submit(_take_turn).result()
    return {engine: statistics.median(samples) for engine, samples in times.items()}


def speeds(row: dict[str, float]) -> dict[str, float]:
    """Each engine's speed, where the fastest peer's is 1."""
    best = min(median for engine, median in row.items() if not engine.startswith("pterun"))
    return {engine: best / median for engine, median in row.items()}


def table(medians: Medians) -> str:
    rows = [["Model", *engines.ENGINES], ["---"] + ["--:"] * len(engines.ENGINES)]
    for model, row in medians.items():
        rows.append([model, *(f"{row[e]:.3g} ({speed:.2f}x)" for e, speed in speeds(row).items())])
    means = (statistics.geometric_mean(speeds(row)[e] for row in medians.values()) for e in row)
    rows.append(["Geometric mean", *(f"{mean:.2f}x" for mean in means)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def draw(medians: Medians, path: Path) -> None:
    from matplotlib.figure import Figure

    axes: Any = Figure(figsize=(9, 3.6), layout="constrained").subplots()
    colours = ["#0b5cad", "#6fb1e8", "#555555", "#999999", "#cccccc"]
    for index, (engine, colour) in enumerate(zip(engines.ENGINES, colours, strict=True)):
        heights = [speeds(row)[engine] for row in medians.values()]
        axes.bar(
            np.arange(len(medians)) + (index - 2) / 6, heights, 1 / 6, label=engine, color=colour
        )
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set(xticks=range(len(medians)), xticklabels=medians, ylabel="Speed (fastest peer = 1)")
    axes.figure.legend(loc="outside upper center", ncols=len(colours), frameon=False)
    axes.figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=models.MODELS, default=models.MODELS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--chart", type=Path, metavar="FILE.png")
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.models:
        if not (options.folder / f"{name}.npz").exists():
            with _process() as process:
                process.submit(models.export, name, options.folder).result()
    medians = {name: measure(options.folder / name, options.threads) for name in options.models}
    print(table(medians))
    if options.chart:
        draw(medians, options.chart)


if __name__ == "__main__":
    main()
