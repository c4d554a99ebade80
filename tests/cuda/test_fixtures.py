"""Every committed program gives eager PyTorch's answers on the GPU."""

import numpy as np
import programs
import pytest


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
