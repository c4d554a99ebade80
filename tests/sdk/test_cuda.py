"""A C program that links pterun::backend_cuda, on the test driver."""

from pathlib import Path

import gpu_driver
import numpy as np
import programs
import projects
from projects import SOURCES, run

import pterun


def test_linking_the_backend_adds_the_device(tmp_path):
    flags = "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed -Wl,--gc-sections"
    folder = projects.build(SOURCES / "with_cuda", tmp_path, Path(pterun.__file__).parent, flags)
    command = folder / "on_gpu", programs.path("linear")

    result = run(*command, env=gpu_driver.environment())
    (expected,) = programs.load("linear")(np.arange(8, dtype=np.float32).reshape(2, 4))
    programs.assert_matches(np.array(result.stdout.split(), np.float32).reshape(2, 3), expected)
    assert result.stderr == ""

    result = run(*command, env=gpu_driver.environment(devices=0), check=False)
    assert (result.returncode, "sees no GPU" in result.stderr) == (1, True)
