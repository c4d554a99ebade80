"""Times two unzipped wheels of pterun on the benchmark's models, which FOLDER holds or gets.

Exits with status 1 if the new one takes over 3% longer on any.
"""

import argparse
import os
import statistics
import time
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or numpy's idle threads would spin beside pterun.

from benchmarks import models, timing
from benchmarks.bench import Bench, Rows, physical_cores, print_table, pterun_for, three_digits

LIMIT = 1.03
# Where its memory happens to lie makes a process a little faster or slower for good.
PROCESSES_PER_WHEEL = 2


def compare(bench: Bench, old: Path, new: Path, slower: list[str]) -> Rows:
    yield ["Model", "Old, ms", "New, ms", "New time / old", "Old error", "New error"]
    for name in bench.chosen(models.ALL_REALISTIC):
        pair = [bench.engine(pterun_for(name), wheel=str(wheel)) for wheel in (old, new)]
        results = bench.time(name, *pair * PROCESSES_PER_WHEEL)
        sides = results[0::2], results[1::2]
        ratio = timing.relative_speed(*sides)
        if ratio > LIMIT:
            slower.append(name)
        times = (statistics.mean(result.milliseconds for result in side) for side in sides)
        errors = (f"{side[0].error:.1e}" for side in sides)
        yield [name, *map(three_digits, times), f"{ratio:.3f}", *errors]


def _wheel(text: str) -> Path:
    if not (Path(text) / "pterun" / "__init__.py").exists():
        raise argparse.ArgumentTypeError(f"{text} is not an unzipped wheel of pterun")
    return Path(text).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("old", type=_wheel)
    parser.add_argument("new", type=_wheel)
    parser.add_argument(
        "--models", nargs="+", choices=models.ALL_REALISTIC, default=[], metavar="MODEL"
    )
    parser.add_argument("--threads", type=int, default=len(physical_cores()))
    parser.add_argument("--rounds", type=int, default=12, help="turns for each process")
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy machine: CPU time, on one thread"
    )
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    clock = time.process_time if options.cpu_time else time.perf_counter
    schedule = timing.Schedule(options.rounds, pause_seconds=0.005, clock=clock)
    threads = 1 if options.cpu_time else options.threads
    slower: list[str] = []
    bench = Bench(options.folder, threads, schedule, tuple(options.models))
    print_table(compare(bench, options.old, options.new, slower))
    if slower:
        raise SystemExit(f"over {LIMIT - 1:.0%} slower: {', '.join(slower)}")


if __name__ == "__main__":
    main()
