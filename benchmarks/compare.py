"""Exports the models that FOLDER lacks, and times pterun against its peers on them.

Prints Markdown tables. Needs Linux, pterun and requirements.txt of this folder.
"""

import argparse
import os
from pathlib import Path

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1", "NNCF_CI": "1"}
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or numpy's idle threads would spin beside an engine.

from benchmarks import core_tables, models, tables
from benchmarks.bench import Bench, physical_cores, print_table
from benchmarks.timing import Schedule

TABLES = tables.TABLES | core_tables.TABLES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    what.add_argument(
        "--timm", nargs="+", metavar="NAME[@SIDE]", help="any of timm's classifiers, as one table"
    )
    names = [*models.MODELS, *models.DECODERS]
    parser.add_argument("--models", nargs="+", choices=names, default=[], metavar="MODEL")
    parser.add_argument(
        "--threads", type=int, default=len(physical_cores()), help="the most to use"
    )
    parser.add_argument("--rounds", type=int, default=Schedule.rounds, help="turns for each engine")
    parser.add_argument("--chart", type=Path, metavar="FILE.png", help="of the headline table")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    schedule = Schedule(options.rounds)
    bench = Bench(options.folder, options.threads, schedule, tuple(options.models), options.chart)
    if options.timm:
        print_table(tables.against_peers(bench, options.timm))
        return
    for name in options.tables:
        print(f"\n{name}\n")
        print_table(TABLES[name](bench))


if __name__ == "__main__":
    main()
