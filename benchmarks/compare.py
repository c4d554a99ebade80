"""Exports the models that FOLDER lacks, and times pterun against its peers on them.

Prints Markdown tables. Needs pterun and requirements.txt of this folder.
"""

import argparse
import os
from pathlib import Path

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or numpy's idle threads would spin beside an engine.

from benchmarks.tables import TABLES, Bench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--chart", type=Path, metavar="FILE.png", help="of the headline table")
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.tables:
        rows = TABLES[name](Bench(options.folder, options.threads, options.chart))
        heading = next(rows)
        print(f"\n{name}\n\n| {' | '.join(heading)} |\n| --- |{' --: |' * len(heading[1:])}")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
