"""A plan as a GitHub Actions matrix in which each job has a bounded amount to compile."""

import json
from dataclasses import replace

from wheelmatrix.axes import PLATFORMS
from wheelmatrix.errors import MatrixError
from wheelmatrix.grid import Cell, Wheel, wheels_to_build
from wheelmatrix.reports import MAX_GITHUB_JOBS


def as_jobs(cells: list[Cell], builds_per_job: int) -> str:
    """Wheels of the fast recipe that differ only in Python share objects, and so are one build."""
    builds: dict[str, list[Wheel]] = {}
    for wheel in wheels_to_build(cells):
        shared = wheel if wheel.is_own_build else replace(wheel, python=None)
        builds.setdefault(shared.target, []).append(wheel)
    jobs = []
    for platform, worker in ((p, w) for p in PLATFORMS for w in (None, p)):
        own = [b for b in builds.values() if (b[0].platform, b[0].worker) == (platform, worker)]
        for number, start in enumerate(range(0, len(own), builds_per_job), 1):
            targets = (w.target for wheels in own[start : start + builds_per_job] for w in wheels)
            jobs.append(
                {
                    "name": f"{platform.bazel_name}-{'worker-' * bool(worker)}{number}",
                    "bazel_platform": platform.bazel_name,
                    "worker": worker and worker.name,
                    "targets": " ".join(targets),
                }
            )
    if len(jobs) > MAX_GITHUB_JOBS:
        raise MatrixError(
            f"{len(builds)} builds make {len(jobs)} jobs, and GitHub's limit is {MAX_GITHUB_JOBS}; "
            "raise --builds-per-job, or plan only some packages with --package"
        )
    return json.dumps({"include": jobs})
