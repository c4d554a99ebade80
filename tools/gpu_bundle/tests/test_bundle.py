"""A bundle of tiny models, run as on a GPU machine, but on the test driver."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import gpu_driver
import pytest
import torch
from torch import nn

from tools.gpu_bundle import archive, contents, hollow_model, llama, record
from tools.gpu_bundle.check import records, storage
from tools.gpu_bundle.segmented_writer import SegmentedWriter

LLAMA = records.Llama(2, 64, 96, heads=4, key_heads=2, vocabulary=50, context=16)

# A stand-in for compute-sanitizer. One tool finds something, and one refuses the machine.
SANITIZER = """#!/bin/sh
echo ========= COMPUTE-SANITIZER
case $2 in
  racecheck) echo "========= Error: Race reported between two accesses"; exit 0 ;;
  synccheck) echo "========= Error: Device not supported."; exit 255 ;;
esac
echo ========= ERROR SUMMARY: 0 errors
"""


def add_model(stem):
    torch.manual_seed(0)
    layer, norm, x = nn.Conv2d(24, 24, 3, bias=False), nn.BatchNorm2d(24), torch.randn(1, 24, 5, 5)
    parameters = [norm.weight, norm.bias, norm.running_mean, norm.running_var]
    for parameter in parameters:
        parameter.data.uniform_(0.5, 1)
    file = SegmentedWriter()
    given, convolved, result = file.tensor(*x.shape), *(file.tensor(1, 24, 3, 3) for _ in "ab")
    weight, *rest = (file.constant(str(i), p) for i, p in enumerate([layer.weight, *parameters]))
    file.call("aten::convolution.out", convolved, given, weight, None, [1], [0], [1], False, [0], 1)
    outputs = [result.id, file.tensor(0).id, file.tensor(0).id]
    numbers = [file.writer.value(number, None) for number in (0.1, norm.eps)]
    inputs = [convolved.id, *(tensor.id for tensor in rest), *numbers]
    returned = file.writer.add("TensorList", items=outputs)
    file.writer.call(
        "aten::_native_batch_norm_legit_no_training.out", [*inputs, *outputs, returned]
    )
    file.writer.plan.inputs, file.writer.plan.outputs = [given.id], [result.id]
    files = dict.fromkeys(["portable", "xnnpack"], file.finish()[0].kept)
    hollow_model.write(nn.Sequential(layer, norm), [x], files, stem)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    add_model(folder / "tiny")
    llama.write(LLAMA, folder / "llama_1b")
    llama.write(replace(LLAMA, rounds_activations=False), folder / "llama_unrounded")
    storage.save(folder / "operators.calls", record.operators(["llama::update_cache.out"]))
    storage.save(folder / "graphs.calls", list(record.random_graphs(1)))
    storage.save(folder / "masks", [mask for mask in record.masks() if mask[0] == "snake"])
    return folder


def run(data, folder, *options, **environment):
    """The exit status, each part's result, and the report."""
    archive.write(folder / "bundle.pyz", data, Path(os.environ["CCLABEL"]).iterdir(), "tiny")
    command = [sys.executable, folder / "bundle.pyz", folder, "--torch-device=cpu", *options]
    status = subprocess.run(command, env=gpu_driver.environment() | environment).returncode
    report = (folder / "report.md").read_text()
    print((folder / "log.txt").read_text())
    verdicts = re.findall(r"^\| (\S+) \| ([^|]+) \| \d+ of ", report, re.MULTILINE)
    return status, dict(verdicts), report


def test_the_full_bundles_llama_has_a_billion_weights(tmp_path):
    llama.write(contents.LLAMAS["llama_1b"], tmp_path / "llama")
    fills = storage.load(tmp_path / "llama.hollow").fills
    assert 2 * sum(fill.size for fill in fills if fill.encoding == "int4") == 1_235_746_816


def test_every_part_passes(data, tmp_path):
    cases = "tiny|llama|random|^linear|snake|blobs|test_values|torch's|index out|no such"
    status, verdicts, report = run(data, tmp_path, "--cases", cases, "--skip", "compile", PATH="")
    for tool in ("memcheck", "racecheck", "synccheck", "initcheck"):
        assert verdicts.pop(tool) == "not run: compute-sanitizer is not on the PATH"
    assert (status, set(verdicts.values())) == (0, {"passed"})
    assert "geometric mean of 1" in report
    assert "cuda_quantized_linear" in (tmp_path / "profiles.md").read_text()


def test_a_crash_and_a_wrong_answer_are_reported_and_the_rest_goes_on(data, tmp_path):
    [good] = storage.load(data / "graphs.calls")
    off = [
        a._replace(choices=[records.Stored.of(a.choices[0].tensor() + 0.1)]) for a in good.answers
    ]
    crashing = good._replace(group="crashing", inputs=[SimpleNamespace(tensor=os.abort)])
    calls = [crashing, crashing, good._replace(group="wrong", answers=off), good]
    (broken := tmp_path / "data").mkdir()
    storage.save(broken / "graphs.calls", calls)
    status, verdicts, report = run(broken, tmp_path, "--parts", "graphs")
    assert (status, verdicts) == (1, {"graphs": "FAILED"})
    assert "- crashing : it hung, or its process ended (status -6)" in report
    assert "- wrong : AssertionError: output 0 has" in report
    assert "| 1 of 4 |" in report


def test_what_a_sanitizer_says_is_reported(data, tmp_path):
    (tmp_path / "compute-sanitizer").write_text(SANITIZER)
    (tmp_path / "compute-sanitizer").chmod(0o755)
    tools = "memcheck", "racecheck", "synccheck"
    status, verdicts, report = run(data, tmp_path, "--parts", *tools, PATH=str(tmp_path))
    assert verdicts == {
        "memcheck": "not run: it has no such case",
        "racecheck": "FAILED",
        "synccheck": "not run: Error: Device not supported.",
    }
    assert status == 1
    assert "Race reported between two accesses" in report
