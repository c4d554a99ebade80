"""The operator sweep of tests/operators, for each call that the GPU takes."""

import contextlib
import json
import os
import re
from pathlib import Path

import on_device
import pytest
import single_call
import torch
from samples import FULL
from sweep import OPERATORS, SAMPLES, calls_of
from test_operators import check_outputs, describe, run
from torch.utils._pytree import tree_leaves

import pterun

COUNTS = json.loads(Path(__file__).with_name("counts.json").read_text())
REPIN = "PIN_COUNTS=$PWD/tests/cuda/counts.json ./bazelw run //tests/cuda:sweep"


class LeftOnCpu(Exception):
    pass


def execute(file, inputs):
    method = on_device.load(file)
    if method.cpu_operators:
        raise LeftOnCpu
    return method(*inputs)


def pin(name, count, path):
    counts = (json.loads(path.read_text()) if path.exists() else {}) | {name: count}
    path.write_text(
        json.dumps({k: counts[k] for k in sorted(counts) if counts[k]}, indent=2) + "\n"
    )


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name, monkeypatch):
    count, failures = 0, []
    for call in calls_of(name):
        # Or the CPU would compute a call without tensors, at load.
        has_tensors = any(isinstance(x, torch.Tensor) for x in tree_leaves(call.arguments))
        monkeypatch.setenv("PTERUN_DISABLE_PASSES", "" if has_tensors else "fold_constants")
        try:
            check_outputs(call, run(name, call, call.arguments, execute))
        except LeftOnCpu:
            continue
        except (AssertionError, pterun.Error) as error:
            failures.append(f"{describe(call.arguments)}: {error}")
        count += 1
        with contextlib.suppress(LeftOnCpu, pterun.Error):
            run(name, call, call.perturbed, execute)
    if failures:
        heading = f"{len(failures)} of {count} calls failed"
        pytest.fail("\n".join([heading, *failures[:6]]), pytrace=False)
    pinned = COUNTS.get(name, 0)
    if path := os.environ.get("PIN_COUNTS"):
        pin(name, count, Path(path))
    elif (bool(count) < bool(pinned)) if FULL else (count != pinned):
        problem = f"the GPU takes {count} of its calls, but {pinned} are pinned"
        pytest.fail(f"{problem}. If that is meant: {REPIN}", pytrace=False)


def test_every_operator_that_has_a_count_is_swept():
    assert COUNTS.keys() <= set(OPERATORS)


@pytest.mark.parametrize("name", [name for name, spec in SAMPLES.items() if spec.refused])
def test_bad_arguments_are_refused(name):
    for arguments, result, message in SAMPLES[name].refused:
        # A kernel knows only the size of the axis that an index is too large for.
        expected = re.sub(r"(?<=out of range for )axis \d+ of shape \[(\d+)\]", r"size \1", message)
        with pytest.raises(pterun.Error, match=re.escape(expected)):
            single_call.run(name, arguments, result, SAMPLES[name].mutates, seed=None)
