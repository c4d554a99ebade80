"""Checks pterun's CUDA backend and cclabel on this machine's GPU, and times them.

Exits with 1 if a check fails or does not finish. No speed fails a run.
"""

import argparse
import os
import re
import signal
import sys
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.gpu_bundle.check import jobs, report, sanitizer
from tools.gpu_bundle.check.hollow import HollowFile
from tools.gpu_bundle.check.parts import PARTS, SANITIZERS, STAGES
from tools.gpu_bundle.check.results import Task
from tools.gpu_bundle.check.storage import load

_CORES = len(os.sched_getaffinity(0))
_NAMES = [*PARTS, *SANITIZERS]


def _parse() -> argparse.Namespace:
    listing = [f"  {name:14} {part.summary}" for name, part in PARTS.items()]
    listing += [f"  {name:14} Repeats {', '.join(parts)}" for name, parts in SANITIZERS.items()]
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(["parts:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("folder", type=Path, help="for report.md, profiles.md and log.txt")
    add("--parts", nargs="+", choices=_NAMES, default=_NAMES, metavar="PART", help="default: all")
    add("--skip", nargs="+", choices=_NAMES, default=[], metavar="PART")
    add("--cases", default="", metavar="REGEX", help="only the cases with this in their names")
    add("--seconds", type=float, default=540, help="for the whole run (default: 540)")
    add("--device", default="cuda", help="pterun's; cpu rehearses a run (default: cuda)")
    add("--torch-device", help="eager's; by default the same")
    options = parser.parse_args()
    try:
        re.compile(options.cases)
        options.folder.mkdir(parents=True, exist_ok=True)
    except (re.error, OSError) as error:
        parser.error(str(error))
    return options


def _install(root: Path) -> None:
    for wheel in root.glob("wheels/*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(root / "site")

    def fill(path: Path) -> None:
        hollow: HollowFile = load(path)
        hollow.write(path.with_suffix(".pte"))

    with ThreadPoolExecutor(_CORES) as pool:
        list(pool.map(fill, root.glob("data/*.hollow")))
    (root / "jobs").mkdir()


def _environment(root: Path, threads: int) -> dict[str, str]:
    folders = [root / name for name in ("", "site", "tests/suites", "tests/operators")]
    imports = [*folders, os.environ.get("PYTHONPATH")]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(str(path) for path in imports if path),
        "OMP_NUM_THREADS": str(threads),
        "PTERUN_NUM_THREADS": str(threads),
        "TORCHINDUCTOR_CACHE_DIR": str(root / "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": str(threads),
        "TRITON_CACHE_DIR": str(root / "triton"),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


def _outcomes(stage: str, root: Path, options: argparse.Namespace) -> Iterator[report.Outcome]:
    """Those of a stage, with jobs that are ready to run."""
    environment = _environment(root, min(_CORES, 2 if stage in ("checks", "sanitizers") else 16))
    devices = options.device, options.torch_device or options.device

    def job(title: str, part: str, shard: int, shards: int) -> jobs.Job:
        pattern = "" if part == "machine" else options.cases
        task = Task(part, str(root / "data"), *devices, pattern, shard, shards)
        return jobs.Job(task, root / "jobs" / f"{title}-{shard}", environment)

    chosen = [name for name in _NAMES if name in options.parts and name not in options.skip]
    for name in chosen:
        if name in PARTS and PARTS[name].stage == stage:
            shards = max(1, PARTS[name].shards * min(_CORES, 16) // 16)
            yield report.Outcome(name, [job(name, name, shard, shards) for shard in range(shards)])
        elif name in SANITIZERS and stage == "sanitizers":
            launcher = sanitizer.launcher(name)
            if options.device == "cpu" or not launcher:
                absent = "compute-sanitizer is not on the PATH"
                yield report.Outcome(name, obstacle="the device is the CPU" if launcher else absent)
                continue
            repeats = [job(f"{name}-{part}", part, 0, 1) for part in SANITIZERS[name]]
            for repeat in repeats:
                repeat.launcher, repeat.environment = launcher, environment | sanitizer.ENVIRONMENT
                repeat.task.patience = options.seconds
            yield report.Outcome(name, repeats)


def main(root: Path, started: float) -> int:
    """`root` is a temporary folder that holds the bundle's files."""
    options = _parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the workers are ended too.
    _install(root)
    version = (root / "data" / "version.txt").read_text()
    stages = {stage: found for stage in STAGES if (found := [*_outcomes(stage, root, options)])}
    outcomes: list[report.Outcome] = []
    text = ""
    for stage, new in list(stages.items()):
        share = STAGES[stage] / sum(STAGES[later] for later in stages)
        del stages[stage]
        seconds = share * (started + options.seconds - time.time())
        jobs.run([job for outcome in new for job in outcome.jobs], _CORES * 3 // 2, seconds)
        for outcome in new:
            if stage == "sanitizers" and outcome.jobs:
                outcome.obstacle = sanitizer.refusal(outcome.jobs[0].log())
            print(
                f"{time.time() - started:4.0f} s  {outcome.title}: {outcome.verdict()}", flush=True
            )
        outcomes += new
        # After each stage, in case the run is ended from outside.
        heading = f"pterun {version} on {options.device}, in {time.time() - started:.0f} s"
        text = report.write(options.folder, heading, outcomes)
    print(f"\n{text}")
    if not any(outcome.results("passed") for outcome in outcomes):
        print("No case passed.")
        return 1
    return int(any(outcome.has_failed() for outcome in outcomes))
