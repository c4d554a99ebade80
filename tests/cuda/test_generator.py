"""The token loop on the GPU."""

import generation
import programs
import pytest
import torch
from tracer import trace

import pterun


@pytest.mark.parametrize("name", generation.CONVENTIONS)
def test_greedy_tokens_are_hugging_faces(name):
    with pterun.load(generation.path(name), device="cuda") as program:
        generator = program._generator()
        for prompt, expected in generation.ANSWERS[1:]:
            assert generation.answer(generator, prompt, 8) == expected[:8]


def test_export_llms_file_runs_there_and_gives_the_cpus_tokens(driver):
    def answer(device):
        program = programs.load("llm_gemma", device=device)
        return generation.answer(program._generator(), range(20, 31), 6)

    with driver.counting() as counts:
        assert answer("cuda") == answer("cpu")
    assert counts["cuLaunchKernel"] > 6


def test_falling_back_is_not_silent():
    def model(call, tokens):
        return call(
            "cumprod.out", call("embedding.out", torch.eye(4), tokens, -1, False, False), 2, None
        )

    program = pterun.load(trace(model, torch.zeros(1, 3).long())[0], device="cuda")
    with pytest.warns(pterun.CpuFallbackWarning, match="forward: cuda has no kernel"):
        program._generator()
