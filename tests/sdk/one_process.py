"""one_process.py BUILD_FOLDER FIRST: holds pterun's Python module and a C++ library together."""

import collections
import ctypes
import importlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest

folder, first = Path(sys.argv[1]), sys.argv[2]
model = Path(__file__).parents[2] / "examples" / "custom_op" / "softshrink.pte"
plugin = folder / "libsoftshrink.so"


def thread_count():
    return len(os.listdir("/proc/self/task"))


if first == "executorch":
    importlib.import_module("executorch.runtime")
if first == "python":
    importlib.import_module("pterun")
cpp = ctypes.CDLL(str(folder / "libapplication.so"))
cpp.run_on_zeros.restype = ctypes.c_float
assert cpp.count_operators() > 100
pterun, programs = map(importlib.import_module, ("pterun", "programs"))
registry = pterun.Runtime.get().operator_registry

# One operator table: what one side registers, the other runs.
assert cpp.run_on_zeros(bytes(model)) == -1
with pytest.raises(pterun.UnsupportedError, match=r"softshrink\.out.*load the custom operators'"):
    pterun.load(model).load_method("forward")
before = cpp.count_operators()
pterun.load_library(plugin) if first == "python" else cpp.load_plugin(bytes(plugin))
assert cpp.count_operators() == len(registry.operator_names) == before + 1
assert cpp.run_on_zeros(bytes(model)) == 1.5
assert pterun.load(model)(np.full((2, 3), -4, np.float32))[0][0, 0] == -1.5

# One pool: one size, and one set of workers for both.
alone = thread_count()
cpp.set_threads(5)
assert pterun.get_num_threads() == 5
pterun.set_num_threads(3)
assert cpp.get_threads() == 3
programs.assert_program_matches("resnet")
assert thread_count() == alone + 2
assert cpp.run_on_zeros(bytes(programs.path("resnet"))) != -1
assert thread_count() == alone + 2

# Each library is mapped once: a mapping that starts at offset 0 is one load.
lines = [line.split(None, 5) for line in Path("/proc/self/maps").read_text().splitlines()]
loads = collections.Counter(
    Path(line[5]) for line in lines if "libpterun" in line[-1] and int(line[2], 16) == 0
)
assert loads == dict.fromkeys(Path(pterun.__file__).resolve().parent.glob("lib/*.so.*"), 1)

# The same kernel again is ignored. Another is an error, each time, and the first stays.
pterun.load_library(plugin)
assert ctypes.CDLL(str(plugin)).pterun_register_softshrink() == 0
for _ in range(2):
    with pytest.raises(pterun.InputError) as error:
        pterun.load_library(folder / "librival.so")
    assert str(error.value) == (
        f"{folder}/librival.so cannot register example::softshrink.out, "
        f"because {plugin} has registered other code for it"
    )
assert cpp.run_on_zeros(bytes(model)) == 1.5

if first in ("executorch", "python"):
    import torch
    from executorch.runtime import Runtime

    for name in ("resnet", programs.DELEGATED):
        inputs, (expected, *_) = programs.calls(name)[0]
        for runtime in (Runtime, pterun.Runtime):
            program = runtime.get().load_program(programs.path(name))
            actual, *_ = program.load_method("forward").execute(list(map(torch.tensor, inputs)))
            np.testing.assert_allclose(actual.numpy(), expected, atol=1e-4)
    assert "example::softshrink.out" not in Runtime.get().operator_registry.operator_names
print("done")
