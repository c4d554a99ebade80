"""Each registered operator gives eager PyTorch's answers, over shapes, dtypes and layouts."""

import contextlib
import json
import re
from pathlib import Path

import emulated
import pytest
import single_call
import torch
from samples import FULL
from sweep import OPERATORS, SAMPLES, calls_of
from torch.utils._pytree import tree_map_only

import pterun

COUNTS = json.loads(Path(__file__).with_name("counts.json").read_text())
TOLERANCES = {
    torch.float64: 1e-9,
    torch.complex128: 1e-9,
    torch.float32: 2e-5,
    torch.complex64: 2e-5,
    torch.float16: 2e-3,
    torch.bfloat16: 1.6e-2,
}


def is_close(actual, expected, tolerance):
    wide = torch.complex128 if actual.is_complex() else torch.float64
    return torch.isclose(actual.to(wide), expected.to(wide), tolerance, tolerance, equal_nan=True)


def compare(outputs, expected, precise):
    """An element may also match `precise()`: eager in float64, where eager itself rounds badly."""
    assert len(outputs) == len(expected)
    for index, (actual, wanted) in enumerate(zip(outputs, expected, strict=True)):
        assert type(actual) is type(wanted)
        if not isinstance(wanted, torch.Tensor):
            assert repr(actual) == repr(wanted)
            continue
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if tolerance := TOLERANCES.get(wanted.dtype):
            good = is_close(actual, wanted, tolerance)
            with contextlib.suppress(RuntimeError, IndexError):
                good = good if good.all() else good | is_close(actual, precise()[index], tolerance)
        else:
            good = actual == wanted
        if not good.all():
            raise AssertionError(f"output {index} has {actual[~good][:5]}, not {wanted[~good][:5]}")


def describe(arguments):
    return tree_map_only(torch.Tensor, lambda t: f"{str(t.dtype)[6:]}{list(t.shape)}", arguments)


def run(name, call, arguments, execute=emulated.execute):
    return single_call.run(name, arguments, call.result, call.spec.mutates, call.seed, execute)


def check_outputs(call, outputs):
    if call.spec.check:
        call.spec.check(call.arguments, outputs, call.expected)
    else:
        compare(outputs, call.expected, call.expected_in_float64)


def check_call(name, call):
    check_outputs(call, run(name, call, call.arguments))
    # A file can hold any numbers. With wrong ones a call may fail or succeed, but not crash.
    with contextlib.suppress(pterun.Error):
        run(name, call, call.perturbed)


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name, record_property):
    count, failures = 0, []
    for call in calls_of(name):
        count += 1
        try:
            check_call(name, call)
        except (AssertionError, pterun.Error) as error:
            failures.append(f"{describe(call.arguments)}: {error}")
    if failures:
        pytest.fail("\n".join([f"{len(failures)} calls failed", *failures[:6]]), pytrace=False)
    if not count:
        pytest.fail("it has no case; give it Samples in families/", pytrace=False)
    if count != (pinned := COUNTS.get(name, {}).get("full" if FULL else "quick", 0)):
        advice = f"If that is meant: ./bazelw run //tests/operators:pin_counts -- {name}"
        pytest.fail(f"its {count} calls match, but {pinned} are pinned. {advice}", pytrace=False)
    record_property("calls", count)


def test_every_operator_that_has_a_count_is_swept():
    assert COUNTS.keys() <= set(OPERATORS)


@pytest.mark.parametrize("name", [name for name, spec in SAMPLES.items() if spec.refused])
def test_bad_arguments_are_refused(name):
    for arguments, result, message in SAMPLES[name].refused:
        with pytest.raises(pterun.Error, match=re.escape(message)):
            single_call.run(name, arguments, result, SAMPLES[name].mutates, seed=None)


def test_all_samples_are_for_registered_operators():
    assert SAMPLES.keys() <= set(OPERATORS)
