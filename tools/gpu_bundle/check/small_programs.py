"""Programs whose answers the bundle holds: the fixtures, and calls that packing recorded."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import programs
import torch

import pterun
from tools.gpu_bundle.check import storage
from tools.gpu_bundle.check.cases import Case, Setup, assert_within, spoils_the_context
from tools.gpu_bundle.check.records import Answer, Call
from tools.gpu_bundle.check.results import KIND, Figures

_IN_BF16 = ["encoder", "encoder_dynamic", "llm_gemma", "mobilenet", "resnet", "xnnpack_resnet"]


def _fixture(setup: Setup, name: str) -> None:
    def bits(session: pterun.Session) -> list[bytes]:
        session.reset()
        return [np.asarray(x).tobytes() for inputs, _ in calls for x in session(*inputs)]

    calls = programs.calls(name)
    with programs.load(name, device=setup.device) as program:
        programs.assert_program_matches(name, program)
    # A first call launches its kernels one by one, and later ones replay them.
    with programs.load(name, device=setup.device) as program:
        first = bits(program)
        for repeat in range(3):
            assert bits(program) == first, f"repeat {repeat + 1} gives other bits"


def _fixture_in_bf16(setup: Setup, name: str) -> None:
    with programs.load(name, device=setup.device, precision="bf16") as program:
        for inputs, expected in programs.calls(name) * (1 if name.startswith("llm") else 3):
            assert_within(3e-2, program(*inputs)[0], expected[0])


def fixtures(setup: Setup) -> Iterator[Case]:
    for name in programs.RUNNABLE:
        yield Case(name, partial(_fixture, setup, name))
        if name in _IN_BF16:
            yield Case(f"{name} in bf16", partial(_fixture_in_bf16, setup, name))


def _compare(index: int, actual: Any, answer: Answer) -> None:
    choices = [choice.tensor() for choice in answer.choices]
    ours, wanted = ((x.dtype, tuple(x.shape)) for x in (actual, choices[0]))
    assert ours == wanted, f"output {index} is {ours}, not {wanted}"
    good = actual == choices[0]
    if actual.is_floating_point() or actual.is_complex():
        wide = torch.complex128 if actual.is_complex() else torch.float64
        bounds = answer.relative, answer.absolute
        for choice in choices:
            good |= torch.isclose(actual.to(wide), choice.to(wide), *bounds, equal_nan=True)
    assert good.all(), (
        f"output {index} has {actual[~good][:4].tolist()}, not {choices[0][~good][:4].tolist()}, "
        f"in {int((~good).sum())} of {good.numel()} elements"
    )


def _call_wrongly(setup: Setup, call: Call) -> Figures:
    try:
        with setup.load(call.file) as program:
            program(*(stored.tensor() for stored in call.inputs))
    except pterun.Error as error:
        if spoils_the_context(error):
            raise
    return {KIND: "with a wrong argument did no harm"}


def _call(setup: Setup, call: Call, repeats: int) -> Figures:
    os.environ["PTERUN_DISABLE_PASSES"] = call.disabled_passes
    if call.answers is None:
        return _call_wrongly(setup, call)
    with setup.load(call.file) as program:
        for _ in range(repeats):
            program.reset()
            outputs = program(*(stored.tensor() for stored in call.inputs))
            for index, (actual, answer) in enumerate(zip(outputs, call.answers, strict=True)):
                if isinstance(answer, Answer):
                    _compare(index, actual, answer)
                elif answer is not None:
                    assert repr(actual) == repr(answer), f"output {index} is {actual}, not {answer}"
        if setup.device == "cpu" or program.load_method("forward").cpu_operators:
            return {KIND: "matched with an operator on the CPU"}
    return {KIND: "matched on the GPU alone"}


def _recorded(setup: Setup, name: str, repeats: int) -> Iterator[Case]:
    for call in storage.load(setup.data / f"{name}.calls"):
        run = partial(_call, setup, call, repeats)
        yield Case(f"{call.group} {call.description}", run, call.group)


def operators(setup: Setup) -> Iterator[Case]:
    return _recorded(setup, "operators", 1)


def graphs(setup: Setup) -> Iterator[Case]:
    """The later calls of each are replayed."""
    return _recorded(setup, "graphs", 3)
