"""One wheel that was built for older headers, on a later Python and beside the real torch."""

import importlib
import os
import zipfile
from importlib import metadata

import torch


def test_it_runs_on_a_python_that_it_was_not_compiled_for(tmp_path, monkeypatch):
    assert os.environ["WHEEL"].endswith("steady-1.0+cu130-cp310-abi3-manylinux_2_28_x86_64.whl")
    with zipfile.ZipFile(os.environ["WHEEL"]) as wheel:
        wheel.extractall(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("steady._C")
    assert module.__file__.endswith("_C.abi3.so")
    assert (module.python, module.torch) == (0x030A0000, 0x020D)
    assert metadata.requires("steady") == ["torch>=2.13"]
    matrix = torch.arange(6).reshape(2, 3)
    assert torch.equal(torch.ops.steady.transposed(matrix), matrix.T)
