"""What sessions share on a GPU and what they do not, and what is replayed."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest

import pterun


def test_weights_are_uploaded_once(driver):
    gc.collect()
    inputs, _ = programs.calls("llm_gemma")[0]
    with driver.counting() as first:
        program = programs.load("llm_gemma", device="cuda")
        program(*inputs)
    with driver.counting() as later:
        program.session()(*inputs)
        programs.load("llm_gemma", device="cuda")(*inputs)
    assert first["uploaded_bytes"] > programs.path("llm_gemma").stat().st_size / 4
    assert later["uploaded_bytes"] < first["uploaded_bytes"] / 20


@pytest.mark.parametrize(
    ("name", "graphs"), [("resnet", 1), ("xnnpack_resnet", 1), ("mobilenet", 1), ("encoder", 2)]
)
def test_a_static_plan_is_replayed(driver, name, graphs):
    """The kernels that touch the caller's tensors stay outside, as the encoder's mask does."""
    program, (inputs, _) = programs.load(name, device="cuda"), programs.calls(name)[0]
    for _ in range(3):
        program(*inputs)
    with driver.counting() as counts:
        programs.assert_matches(program(*inputs)[0], programs.calls(name)[0][1][0])
    kernels = sum(count for key, count in counts.items() if key.startswith("kernel:"))
    assert (counts["cuGraphLaunch"], counts["cuStreamSynchronize"]) == (graphs, 1)
    assert counts["cuLaunchKernel"] <= 3 < kernels
    assert not counts["cuMemAlloc"]


@pytest.mark.parametrize("name", ["cached_decoder", "llm_gemma"])
def test_conversations_on_threads_are_independent(name):
    program = programs.load(name, device="cuda")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: programs.assert_program_matches(name, program.session()), range(6)))


def test_a_copy_goes_on_from_its_originals_state():
    session = programs.load("cached_decoder", device="cuda").session()
    for inputs, expected in programs.calls("cached_decoder"):
        previous, session = session, session.copy()
        previous.reset()
        programs.assert_matches(session(*inputs)[0], expected[0])


def test_a_bad_index_is_an_error_and_the_gpu_goes_on():
    program = programs.load("llm_gemma", device="cuda")
    with pytest.raises(pterun.ExecutionError, match="index 9999 is out of range"):
        program(np.array([[9999]]), np.array([0]))
    program.reset()
    programs.assert_program_matches("llm_gemma", program)


def test_closing_gives_the_memory_back(driver):
    gc.collect()
    with driver.counting() as counts, programs.load("mobilenet", device="cuda") as program:
        for _ in range(3):
            programs.assert_program_matches("mobilenet", program)
    assert (counts["live_bytes"], counts["pinned_bytes"], counts["frees_in_use"]) == (0, 0, 0)


def test_no_memory_is_an_error_that_says_what_to_do(driver):
    gc.collect()
    driver.configure(memory_limit=1)
    with pytest.raises(pterun.LimitError, match=r"out of memory: GPU 0 has .*Free some"):
        programs.assert_program_matches("mobilenet", programs.load("mobilenet", device="cuda"))
    driver.reset()
    programs.assert_program_matches("mobilenet", programs.load("mobilenet", device="cuda"))
