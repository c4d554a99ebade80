"""Each registered operator gives eager PyTorch's answers, over shapes, dtypes and layouts."""

import contextlib
import importlib
import math
import random
import re
import warnings
from pathlib import Path

import pytest
import samples
import single_call
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import pterun

SAMPLES = {
    name: spec
    for file in sorted(Path(__file__).parent.glob("families/*.py"))
    for name, spec in importlib.import_module(f"families.{file.stem}").SAMPLES.items()
}
# Only passes and backends write pterun's own operators, so they are tested through those.
OPERATORS = sorted(
    name
    for name in pterun.Runtime.get().operator_registry.operator_names
    if not name.startswith("pterun::")
)
TOLERANCES = {
    torch.float64: 1e-9,
    torch.float32: 2e-5,
    torch.complex64: 2e-5,
    torch.float16: 2e-3,
    torch.bfloat16: 1.6e-2,
}


def with_special_values(arguments, generator):
    def spoil(tensor):
        if not tensor.is_floating_point() or tensor.numel() < 2:
            return tensor
        flat = tensor.flatten().clone()
        flat[generator.randrange(len(flat))] = generator.choice([math.nan, math.inf, -math.inf])
        return flat.view(tensor.shape)

    return (tree_map_only(torch.Tensor, spoil, arguments[0]), *arguments[1:])


def answer(reference, arguments, options, mutates):
    """The result, and all that the program should return."""
    arguments = tree_map_only(torch.Tensor, torch.clone, arguments)
    with warnings.catch_warnings(action="ignore"):
        result = reference(*arguments, **options)
    result = tuple(result) if isinstance(result, tuple) else result
    changed = [arguments[position] for position in mutates]
    in_place = changed and result is changed[0]
    return result, changed + ([] if in_place else tree_leaves(result))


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


def widen(value):
    if value.is_complex():
        return value.to(torch.complex128)
    return value.double() if value.is_floating_point() else value


def describe(arguments):
    return tree_map_only(torch.Tensor, lambda t: f"{str(t.dtype)[6:]}{list(t.shape)}", arguments)


def perturb(arguments, generator):
    """The same call with one of its ints wrong."""
    wrong = generator.choice([-(2**63), -7, -1, 0, 1, 3, 17, 2**31, 2**63 - 1])
    count = sum(type(leaf) is int for leaf in tree_leaves(arguments))
    chosen = iter(generator.sample([True] + [False] * count, count + 1))
    return tree_map_only(
        lambda x: type(x) is int, lambda x: wrong if next(chosen) else x, arguments
    )


def calls_of(name, spec, generator):
    """Yields (reference, arguments, options)."""
    reference, calls = spec.reference, samples.made(spec, generator)
    if name.startswith("aten::"):
        operator = samples.AtenOperator(name)
        reference = reference or operator.run
        calls = [*calls, *samples.recorded(operator, spec, generator)]
    for arguments, options in calls:
        if samples.fits_a_file(arguments, options, large=spec.large):
            yield reference, arguments, options
            if not spec.finite and generator.random() < 0.2:
                yield reference, with_special_values(arguments, generator), options


def check_call(name, spec, reference, arguments, options, generator):
    """False if the reference refuses the call, or its result fits no file."""
    try:
        result, expected = answer(reference, arguments, options, spec.mutates)
    except (RuntimeError, IndexError):
        return False
    if not samples.fits_a_file(result, large=spec.large):
        return False
    seed = None if spec.row_major else generator.getrandbits(32)
    outputs = single_call.run(name, arguments, result, spec.mutates, seed)
    if spec.check:
        spec.check(arguments, outputs, expected)
    else:
        wide = tree_map_only(torch.Tensor, widen, arguments)
        compare(outputs, expected, lambda: answer(reference, wide, {}, spec.mutates)[1])
    # A file can hold any numbers. With wrong ones a call may fail or succeed, but not crash.
    with contextlib.suppress(pterun.Error):
        single_call.run(name, perturb(arguments, generator), result, spec.mutates, seed)
    return True


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name, record_property):
    torch.manual_seed(0)
    generator, spec = random.Random(name), SAMPLES.get(name, samples.Samples())
    checked, failures = 0, []
    for reference, arguments, options in calls_of(name, spec, generator):
        try:
            checked += check_call(name, spec, reference, arguments, options, generator)
        except (AssertionError, pterun.Error) as error:
            failures.append(f"{describe(arguments)}: {error}")
    if failures:
        pytest.fail("\n".join([f"{len(failures)} calls failed", *failures[:6]]), pytrace=False)
    if not checked:
        pytest.fail("it has no case; give it Samples in families/", pytrace=False)
    record_property("calls", checked)


@pytest.mark.parametrize("name", [name for name, spec in SAMPLES.items() if spec.refused])
def test_bad_arguments_are_refused(name):
    for arguments, result, message in SAMPLES[name].refused:
        with pytest.raises(pterun.Error, match=re.escape(message)):
            single_call.run(name, arguments, result, SAMPLES[name].mutates, seed=None)


def test_all_samples_are_for_registered_operators():
    assert SAMPLES.keys() <= set(OPERATORS)
