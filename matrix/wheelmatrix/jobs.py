"""A plan as a GitHub Actions matrix in which each job has a bounded amount to compile."""

import json
from dataclasses import replace

from wheelmatrix.axes import PLATFORMS
from wheelmatrix.errors import MatrixError
from wheelmatrix.grid import Cell, Wheel, wheels_to_build
from wheelmatrix.reports import MAX_GITHUB_JOBS


def as_jobs(cells: list[Cell], builds_per_job: int) -> str:
    """Wheels that differ only in their Python share their objects, and so are one build."""
    builds: dict[str, list[Wheel]] = {}
    for wheel in wheels_to_build(cells):
        builds.setdefault(replace(wheel, python=None).target, []).append(wheel)
    jobs = []
    for platform in PLATFORMS:
        own = [wheels for wheels in builds.values() if wheels[0].platform == platform]
        for number, start in enumerate(range(0, len(own), builds_per_job), 1):
            targets = (w.target for wheels in own[start : start + builds_per_job] for w in wheels)
            jobs.append(
                {
                    "name": f"{platform.bazel_name}-{number}",
                    "bazel_platform": platform.bazel_name,
                    "targets": " ".join(targets),
                }
            )
    if len(jobs) > MAX_GITHUB_JOBS:
        raise MatrixError(
            f"{len(builds)} builds make {len(jobs)} jobs, and GitHub's limit is {MAX_GITHUB_JOBS}; "
            "raise --builds-per-job, or plan only some packages with --package"
        )
    return json.dumps({"include": jobs})
