"""The models at full size."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pterun
from tools.gpu_bundle.check.cases import (
    TOLERANCE,
    Case,
    Setup,
    assert_as_close_as,
    assert_same_bits,
    assert_within,
    largest_error,
)
from tools.gpu_bundle.check.eager import Eager, inputs_of, other_inputs
from tools.gpu_bundle.check.records import sample
from tools.gpu_bundle.check.results import Figures


def _assert_matches(program: pterun.Program, reference: Any, inputs: list[Any]) -> Figures:
    others = other_inputs(inputs)
    expected, other_expected = reference(*inputs), reference(*others)
    # Random weights could drown the signal, and then a wrong early layer would pass.
    change = largest_error(other_expected, expected)
    assert change > 100 * TOLERANCE, f"other inputs change the reference by only {change:.1e}"

    launched = program(*inputs)[0]
    errors = [assert_within(TOLERANCE, launched, expected)]
    for _ in range(2):
        errors.append(assert_within(TOLERANCE, program(*others)[0], other_expected, "a replay"))
        assert_same_bits(program(*inputs)[0], launched, "a replay")
    return {"largest error": max(errors)}


def _in_float32(setup: Setup, name: str) -> Figures:
    eager = Eager(setup.data, name, setup.torch_device)
    inputs = inputs_of(setup.data, name, setup.torch_device)
    assert_within(TOLERANCE, sample(eager(*inputs)), eager.record.answer.tensor(), "eager itself")
    with setup.load(setup.data / f"{name}.portable.pte") as program:
        return _assert_matches(program, eager, inputs)


def _in_bf16(setup: Setup, name: str) -> Figures:
    eager = Eager(setup.data, name, setup.torch_device)
    inputs = inputs_of(setup.data, name, setup.torch_device)
    with setup.load(setup.data / f"{name}.portable.pte", precision="bf16") as program:
        launched = program(*inputs)[0]
        figures = assert_as_close_as(eager.in_bf16(*inputs), launched, eager(*inputs))
        for _ in range(3):
            assert_same_bits(program(*inputs)[0], launched, "a replay")
    return figures


def _placement(setup: Setup, name: str) -> None:
    for kind in ("portable", "xnnpack"):
        setup.assert_on_device(setup.data / f"{name}.{kind}.pte")


def against_eager(setup: Setup) -> Iterator[Case]:
    for name in setup.models():
        yield Case(name, partial(_in_float32, setup, name))
        yield Case(f"{name} in bf16", partial(_in_bf16, setup, name))
        if setup.device != "cpu":
            yield Case(f"{name} leaves nothing on the CPU", partial(_placement, setup, name))


def _delegated(setup: Setup, name: str) -> Figures:
    """Its weights have been folded and transposed, so eager cannot take them."""
    path = setup.data / f"{name}.xnnpack.pte"
    with setup.load(path) as program, pterun.load(path) as on_cpu:
        return _assert_matches(
            program, lambda *x: on_cpu(*x)[0], inputs_of(setup.data, name, "cpu")
        )


def against_the_cpu(setup: Setup) -> Iterator[Case]:
    # The smallest first, since a sanitizer may not get through them all.
    sizes = {name: (setup.data / f"{name}.xnnpack.pte").stat().st_size for name in setup.models()}
    for name in sorted(sizes, key=sizes.__getitem__):
        yield Case(name, partial(_delegated, setup, name))
