"""What every table needs: the exported models, the options, and a way to be printed."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import engines, models, timing
from benchmarks.engines import Engine

Rows = Iterator[list[str]]  # The first is the heading.
TOLERANCE = 1e-4


def _export(stem: Path, suffixes: set[str]) -> None:
    from benchmarks.export import export

    export(stem, suffixes)


def physical_cores() -> tuple[int, ...]:
    """One CPU of each core that this process may use. For Linux."""
    cores: dict[object, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else cpu, cpu)
    return tuple(cores.values())


def pterun_for(model: str) -> Engine:
    """Quantized models and decoders have only an XNNPACK file."""
    is_delegated = model in models.INT8 | models.INT8_FAMILIES or model in models.DECODERS
    return engines.PTERUN_XNNPACK if is_delegated else engines.PTERUN


@dataclass(frozen=True)
class Bench:
    folder: Path
    threads: int
    schedule: timing.Schedule
    only: tuple[str, ...] = ()  # If it names any models, the others are left out.
    chart: Path | None = None

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]

    def stem(self, model: str, *readers: Engine) -> Path:
        """Exports the files that these engines need and the folder lacks."""
        stem = self.folder / model
        suffixes = {".npz", *(engine.suffix for engine in readers)}
        if missing := {suffix for suffix in suffixes if not Path(f"{stem}{suffix}").exists()}:
            self.folder.mkdir(parents=True, exist_ok=True)
            with timing.new_process() as process:
                process.submit(_export, stem, missing).result()
        return stem

    def engine(self, engine: Engine, **changes: Any) -> Engine:
        return replace(replace(engine, threads=self.threads), **changes)

    def time(self, model: str, *timed: Engine) -> list[timing.Result]:
        return timing.measure(self.stem(model, *timed), timed, self.schedule)

    def time_checked(self, model: str, timed: Mapping[str, Engine]) -> dict[str, timing.Result]:
        """Exits if pterun's answer is wrong. A peer's is for the table to show."""
        results = dict(zip(timed, self.time(model, *timed.values()), strict=True))
        for name, result in results.items():
            if timed[name].load is engines.PTERUN.load and not result.error <= TOLERANCE:
                raise SystemExit(f"{name} is off by {result.error:.1e} on {model}")
        return results


def three_digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):g}"


def print_table(rows: Rows) -> None:
    """As Markdown, a row at a time."""
    heading = next(rows)
    print(f"| {' | '.join(heading)} |\n| --- |{' --: |' * len(heading[1:])}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
