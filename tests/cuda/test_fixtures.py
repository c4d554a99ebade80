"""Every committed program gives eager PyTorch's answers on the GPU."""

import warnings

import numpy as np
import programs
import pytest

import pterun

LEFT_ON_CPU = {
    "data_dependent": {"aten::index.Tensor_out", "aten::nonzero.out"},
    "delta_rule": {"llama::gated_delta_rule.out"},
    "reduction": {"aten::sum.IntList_out"},  # In float64.
}


@pytest.mark.parametrize("disabled", ["", "all"], ids=["passes", "no_passes"])
@pytest.mark.parametrize("name", programs.RUNNABLE)
def test_matches_eager(name, disabled, monkeypatch):
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", disabled)
    with programs.load(name, device="cuda") as program:
        programs.assert_program_matches(name, program)


@pytest.mark.parametrize(
    "name", ["resnet", "mobilenet", "encoder", "cached_decoder", "llm_int4_xnnpack", "reduction"]
)
def test_replays_in_other_orders_of_threads_change_no_bit(name):
    inputs, _ = programs.calls(name)[0]
    with programs.load(name, device="cuda") as program:
        first = program(*inputs)
        for _ in range(3):
            program.reset()
            for actual, expected in zip(program(*inputs), first, strict=True):
                np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", sorted(set(programs.RUNNABLE) - {"unary"}))
def test_what_stays_on_the_cpu(name):
    """ "unary" repeats its operators in float64."""
    with programs.load(name, device="cuda") as program:
        assert set(program.load_method("forward").cpu_operators) == LEFT_ON_CPU.get(name, set())


def test_falling_back_is_not_silent():
    program = programs.load("data_dependent", device="cuda")
    with pytest.warns(
        pterun.CpuFallbackWarning, match=r"forward: cuda has no kernel for .*nonzero"
    ):
        program.load_method("forward")
    with warnings.catch_warnings(action="error"):
        program.session().load_method("forward")
        programs.load("resnet", device="cuda").load_method("forward")
