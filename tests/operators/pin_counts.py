"""Rewrites counts.json: how many calls the quick and the full sweep make of each operator."""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import zipfile
from pathlib import Path

PINNED = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"], "tests/operators/counts.json")
SWEEPS = {"quick": "", "full": "1"}


def count(sweep_name, site, names):
    """Needs a process of its own, since samples.py reads the setting when it is imported."""
    os.environ |= {"PTERUN_FULL_SWEEP": SWEEPS[sweep_name], "OMP_NUM_THREADS": "1"}
    sys.path.insert(0, site)
    import sweep

    if unknown := set(names) - set(sweep.OPERATORS):
        raise ValueError(f"no operator is called {', '.join(sorted(unknown))}")
    return {name: sum(1 for _ in sweep.calls_of(name)) for name in names or sweep.OPERATORS}


def write(counts):
    lines = [f"  {json.dumps(name)}: {json.dumps(counts[name])}" for name in sorted(counts)]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dist", type=Path, help="a folder with pterun's wheel; Bazel gives it")
    parser.add_argument("names", nargs="*", help="the operators to count again; by default all")
    args = parser.parse_args()
    counts = json.loads(PINNED.read_text())
    with (
        tempfile.TemporaryDirectory() as site,
        multiprocessing.Pool(len(SWEEPS), maxtasksperchild=1) as pool,
    ):
        with zipfile.ZipFile(next(args.dist.iterdir())) as wheel:
            wheel.extractall(site)
        jobs = {sweep: pool.apply_async(count, (sweep, site, args.names)) for sweep in SWEEPS}
        for sweep, job in jobs.items():
            counted = job.get()
            if not args.names:
                counts = {name: counts.get(name, {}) for name in counted}
            for name, calls in counted.items():
                counts.setdefault(name, {})[sweep] = calls
            write(counts)
            print(f"The {sweep} sweep makes {sum(counted.values())} calls.", flush=True)


if __name__ == "__main__":
    main()
