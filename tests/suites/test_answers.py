"""Every committed program gives eager PyTorch's answers."""

import os

import numpy as np
import programs
import pytest

import pterun

PASSES = """remove_dead_code remove_copies merge_constants fold_constants fold_batch_norm
update_in_place fuse_attention pack_weights absorb_padding allow_winograd fuse_epilogues
fuse_elementwise fuse_separable keep_int8_weights fuse_rms_norm fuse_rotations fuse_experts
fuse_siblings join_gathers defer_gathers skip_unread_rows fuse_gates fuse_batch_norm
quantize_before_moving convolve_signals recover_batch_norm turn_before_enlarging add_branches
convolve_fewer_pixels keep_bytes fuse_joins flatten_joins pair_terms flip_transposed
wrap_edges write_slices fuse_sums trim_filters"""


def test_the_expected_instruction_set_is_in_use():
    assert pterun.get_isa() in os.environ["EXPECTED_ISAS"].split(",")


@pytest.mark.parametrize("name", programs.RUNNABLE)
def test_matches_eager(name):
    programs.assert_program_matches(name)


@pytest.mark.parametrize("disabled", ["all", *PASSES.split()])
def test_matches_eager_with_a_pass_switched_off(disabled, monkeypatch):
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", disabled)
    for name in programs.RUNNABLE:
        programs.assert_program_matches(name)


@pytest.mark.parametrize("name", ["int8_dynamic", "int4_per_channel", "int4_blocks"])
def test_dynamic_quantization_rounds_as_xnnpack_does(name):
    program, arrays = programs.load(f"xnnpack_{name}"), programs.stored(f"xnnpack_{name}")
    for call, (inputs, _) in enumerate(programs.calls(f"xnnpack_{name}")):
        for index, actual in enumerate(program(*inputs)):
            programs.assert_matches(actual, arrays[f"call{call}_upstream{index}"])


def test_grouped_and_transposed_convolutions_stay_in_int8():
    name = "xnnpack_int8_convolutions"
    [(inputs, _)] = programs.calls(name)
    calls = [step.operator for step in programs.load(name).load_method("forward").profile(inputs)]
    assert calls.count("pterun::int8_convolution") == 6


def test_an_unknown_pass_is_refused(monkeypatch):
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "fold_constants,fold_laundry")
    with pytest.raises(pterun.InputError, match="names 'fold_laundry'") as error:
        programs.load("linear").load_method("forward")
    assert str(error.value).endswith(f"[{', '.join(sorted(PASSES.split()))}]")


@pytest.mark.parametrize(
    "name", ["resnet", "mobilenet", "encoder_dynamic", "matmul", "xnnpack_rare_quantization"]
)
def test_the_thread_count_changes_no_bit(name, restore_threads):
    inputs, _ = programs.calls(name)[-1]
    program = programs.load(name)
    pterun.set_num_threads(1)
    alone = program(*inputs)
    for threads in (2, 7):
        pterun.set_num_threads(threads)
        for actual, expected in zip(program(*inputs), alone, strict=True):
            np.testing.assert_array_equal(actual, expected)
