"""run_model as Bazel builds it: on the shared libraries, and with selected operators."""

import os
import re
from pathlib import Path

import lief
import numpy as np
import programs
import projects
from projects import EXAMPLES, run

import pterun

LINES = EXAMPLES / "lines.pte"


def some_kernels(binary):
    symbols = " ".join(symbol.name for symbol in binary.symtab_symbols)
    return set(re.findall("FusedConvolution|ConvolutionBackward|MaxPool|Embedding", symbols))


def test_the_whole_build_runs_delegated_files():
    assert "output 0" in run(os.environ["RUN_MODEL"], programs.path(programs.DELEGATED)).stdout


def test_a_selective_build_gives_the_same_bits(tmp_path):
    image = np.random.default_rng(0).random((1, 1, 16, 16), np.float32)
    printed = run(os.environ["RUN_LINES"], LINES, *projects.save([image], tmp_path)).stdout
    np.testing.assert_array_equal(*projects.parse(printed), *pterun.load(LINES)(image))


def test_a_selective_build_is_one_file_with_just_the_models_operators():
    binary = lief.parse(os.environ["RUN_LINES"])
    assert not [name for name in binary.libraries if "pterun" in name]
    whole = lief.parse(Path(pterun.__file__).parent / "lib" / "libpterun_kernels.so.0")
    assert some_kernels(whole) == {
        "FusedConvolution",
        "ConvolutionBackward",
        "MaxPool",
        "Embedding",
    }
    assert some_kernels(binary) == {"FusedConvolution"}

    refusal = run(os.environ["RUN_LINES"], programs.path("matmul"), check=False).stderr
    missing = set(re.search(r"\[(.*?)\]", refusal)[1].split(", "))
    needed = programs.load("matmul").metadata("forward").operators.keys()
    held = {*pterun.load(LINES).metadata("forward").operators, "executorch_prim::et_view.default"}
    assert missing == needed - held
