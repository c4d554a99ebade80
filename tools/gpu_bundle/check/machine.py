"""Says what the other parts run on."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator

import numpy as np
import programs
import torch

import pterun
from tools.gpu_bundle.check.cases import Case, Setup
from tools.gpu_bundle.check.results import Figures


def _software() -> Figures:
    versions = f"Python {platform.python_version()}, numpy {np.__version__}"
    return {"found": f"{versions}, torch {torch.__version__}, pterun {pterun.__version__}"}


def _gpu(setup: Setup) -> Figures:
    gpu = torch.cuda.get_device_properties(setup.torch_device)
    found = f"{gpu.name}, sm_{gpu.major}{gpu.minor}, {gpu.multi_processor_count} multiprocessors"
    if program := shutil.which("nvidia-smi"):
        query = [program, "--query-gpu=driver_version", "--format=csv,noheader"]
        found += ", driver " + subprocess.run(query, capture_output=True, text=True).stdout
    return {"found": found}


def cases(setup: Setup) -> Iterator[Case]:
    yield Case("software", _software)
    yield Case("CPU", lambda: {"found": f"{len(os.sched_getaffinity(0))} CPUs, {pterun.get_isa()}"})
    if setup.torch_device != "cpu":
        yield Case("GPU", lambda: _gpu(setup))
    yield Case(
        "a first program",
        lambda: programs.assert_program_matches("linear", setup.load(programs.path("linear"))),
    )
