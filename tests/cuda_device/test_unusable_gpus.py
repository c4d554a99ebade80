"""Each reason for which a GPU cannot be used, in both packages that load the driver.

The driver is loaded once in a process, so each case has a process of its own.
"""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import gpu_driver
import programs
import pytest

CCLABEL = Path(importlib.util.find_spec("cclabel").origin).parent
# Each defines use(gpu). cclabel's library is taken alone, since the package would import torch.
PACKAGES = {
    "pterun_cuda": f"""
import pterun, pterun_cuda
use = lambda gpu: pterun.load({str(programs.path("linear"))!r}, device=f"cuda:{{gpu}}")
""",
    "cclabel": f"""
import ctypes, runpy
library = runpy.run_path({str(CCLABEL / "_library.py")!r})
use = lambda gpu: library["launch"](gpu, 0, "Start", 1, 1, (ctypes.c_int64 * 11)())
""",
}
ATTEMPT = """
import os
def attempt(gpu=0):
    try:
        use(gpu)
        print("works", flush=True)
    except RuntimeError as error:
        print(f"{type(error).__name__}: {error}", flush=True)
def attempt_in_child():
    if not (child := os.fork()):
        attempt()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.fixture(params=PACKAGES)
def package(request):
    return request.param


@pytest.fixture
def outcomes(package):
    def outcomes(script="attempt()", variables=None, **settings):
        result = subprocess.run(
            [sys.executable, "-c", PACKAGES[package] + ATTEMPT + script],
            env=gpu_driver.environment(**settings) | (variables or {}),
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.splitlines()

    return outcomes


@pytest.fixture
def says(package):
    """`kind` is pterun's. In the pattern, WHEEL130 is the package's wheel for that CUDA line."""

    def says(outcome, kind, pattern):
        start = f"{kind}: " if package == "pterun_cuda" else "RuntimeError: cclabel: "
        wheel = rf"{package}-0.1.0\\+cu\1-py3-none-manylinux_2_28_x86_64.whl"
        assert re.fullmatch(start + re.sub(r"WHEEL(\d+)", wheel, pattern), outcome), outcome

    return says


def test_no_driver(outcomes, says, tmp_path):
    # This hides any that the machine has.
    (tmp_path / "libcuda.so.1").touch()
    (outcome,) = outcomes(variables={"LD_LIBRARY_PATH": str(tmp_path)})
    advice = "Install the driver, .*--gpus all.* or use the CPU."
    says(outcome, "UnsupportedError", f"cannot load NVIDIA's driver, .*libcuda.so.1.*{advice}")


@pytest.mark.parametrize(
    ("settings", "kind", "pattern"),
    [
        (
            {"cuDriverGetVersion": 34},
            "UnsupportedError",
            "libcuda.so.1 is the CUDA toolkit's stub, .*Take the toolkit's stubs folder off.*",
        ),
        (
            {"cuInit": 803},
            "UnsupportedError",
            "cuInit .*does not match the running driver. Reboot.*",
        ),
        ({"cuInit": 3}, "StateError", ".*does not start.* forked.*'spawn'.*"),
        (
            {"cuDevicePrimaryCtxRetain": 46},
            "UnsupportedError",
            ".*compute mode keeps this process out. Choose another GPU.*",
        ),
        (
            {"cuDevicePrimaryCtxRetain": 2},
            "LimitError",
            "out of memory: .*Free some of the GPU's.*",
        ),
        ({"cuModuleLoadData": 2}, "LimitError", "out of memory: cuModuleLoadData .*Free some.*"),
        (
            {"cuModuleLoadData": 222, "sm": 130},
            "UnsupportedError",
            "GPU 0 is sm_130, for which WHEEL130 has only PTX, .*Update the driver to .*CUDA 13.0.",
        ),
    ],
    ids=str,
)
def test_a_failure_says_what_to_do_and_is_not_remembered(outcomes, says, settings, kind, pattern):
    first, second = outcomes("attempt(); attempt()", **settings)
    says(first, kind, pattern)
    assert second == "works"


def test_an_old_driver(outcomes, says, package):
    needs = "but WHEEL130 needs one for CUDA 13.0 or later. Update the driver"
    older = {"cclabel": "WHEEL129", "pterun_cuda": "WHEEL128"}[package]
    (outcome,) = outcomes(version=12040)
    says(outcome, "UnsupportedError", f".*driver is for CUDA 12.4, {needs}, or install {older}.")
    (outcome,) = outcomes(version=11080)
    says(outcome, "UnsupportedError", f".*driver is for CUDA 11.8, {needs}.")


def test_no_code_for_the_gpu(outcomes, says, package):
    problem = "but WHEEL130 has no code that it can load, only .*9.0\\+PTX.*"
    (outcome,) = outcomes(sm=35)
    says(
        outcome,
        "UnsupportedError",
        f"GPU 0 is sm_35, {problem} build one with 3.5 in its arch list.",
    )
    # With WHEELMATRIX_ARCH_LIST, sm_90 is all that the other wheel has too.
    other = {"cclabel": "WHEEL132", "pterun_cuda": "WHEEL128"}[package]
    (outcome,) = outcomes(sm=90, cuModuleLoadData=209)
    says(outcome, "UnsupportedError", f"GPU 0 is sm_90, {problem} Install {other}.")


def test_no_such_gpu(outcomes, says):
    missing, last = outcomes("attempt(2); attempt(1)")
    says(missing, "InputError", "there is no GPU 2: this process sees 2. Use cuda:0 to cuda:1, .*")
    assert last == "works"


def test_no_gpu_is_visible(outcomes, says):
    (outcome,) = outcomes(variables={"CUDA_VISIBLE_DEVICES": "7"}, devices=0)
    says(outcome, "UnsupportedError", ".*sees no GPU, and CUDA_VISIBLE_DEVICES is '7'. Unset.*")
    (outcome,) = outcomes("os.environ.pop('CUDA_VISIBLE_DEVICES', 0); attempt()", devices=0)
    says(outcome, "UnsupportedError", ".*sees no GPU. Check that nvidia-smi lists one.*")


def test_a_child_may_use_the_gpu_only_if_its_parent_had_not(outcomes, says):
    early, first, late, last = outcomes(
        "attempt_in_child(); attempt(); attempt_in_child(); attempt()"
    )
    assert early == first == last == "works"
    says(late, "StateError", "CUDA was started before this process was forked.*'spawn'.*")
