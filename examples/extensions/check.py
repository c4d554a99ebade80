#!/usr/bin/env python3
"""Builds the example's wheels for x86-64 and Arm, and tries them beside the real torch."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent
BAZEL = EXAMPLE.parents[1] / "bazelw"
PYTHON = f"cp{sys.version_info.major}{sys.version_info.minor}"
# Its sdist has no tests. This is the commit of its release.
SCATTER_REPOSITORY = "https://github.com/rusty1s/pytorch_scatter"
SCATTER_COMMIT = "140d3ad677aae615767412873b90982cbf97d35d"


def run(*command: str | Path, cwd: Path = EXAMPLE) -> str:
    print("+", *command, flush=True)
    result = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(f"{result.stdout}\ncheck: that failed")
    return result.stdout


def verify(*arguments: str | Path) -> str:
    return run(BAZEL, "run", "--config=pypi-torch", "@pterun//matrix", "--", "verify", *arguments)


def build(dist: Path) -> None:
    for platform in ("linux_x86_64", "linux_aarch64"):
        options = "--config=pypi-torch", f"--platforms=@pterun//platforms:{platform}"
        run(BAZEL, "build", "//wheels:all", *options)
        for wheel in (EXAMPLE / "bazel-bin/wheels/dist").iterdir():
            shutil.copyfile(wheel, dist / wheel.name)
    reports = json.loads(verify(dist, "--packages=wheels", "--format=json"))
    for report in reports:
        if ("sm_110" in report["device_code"]) != ("aarch64" in report["wheel"]):
            sys.exit(f"check: {report['wheel']} has {report['device_code']}")
    print(f"{len(reports)} wheels pass the gate, and those for Arm have sm_110")


def run_scatters_tests(wheel: Path, repository: str, scratch: Path) -> None:
    run("git", "clone", "--quiet", "--no-checkout", "--", repository, scratch / "git")
    run("git", "checkout", "--quiet", SCATTER_COMMIT, "--", "test", cwd=scratch / "git")
    run(sys.executable, "-m", "venv", scratch / "venv")
    python = scratch / "venv/bin/python"
    # With ===, pip cannot take a 2.13.0+cpu from another index.
    run(
        python,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-compile",
        "torch===2.13.0",
        "numpy",
        "pytest",
        wheel,
    )
    run(python, "-c", "import torch_scatter; assert torch_scatter.cuda_version == 13000")
    print(run(python, "-m", "pytest", "-q", "test", cwd=scratch / "git").splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scatter-repository", default=SCATTER_REPOSITORY, metavar="URL")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (dist := Path(folder, "dist")).mkdir()
        build(dist)

        def wheel(start: str, machine: str) -> Path:
            return next(dist.glob(f"{start}-{PYTHON}-*_{machine}.whl"))

        run_scatters_tests(
            wheel("torch_scatter-*", "x86_64"), options.scatter_repository, Path(folder)
        )
        imported = (
            wheel("torch_scatter-*", "aarch64"),
            wheel("torch_linear*+cu124torch2.6", "x86_64"),
        )
        print(verify("--import", "--packages=wheels", *imported))


if __name__ == "__main__":
    main()
