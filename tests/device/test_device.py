"""Programs on the device of deferring_device.cc."""

import ctypes
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[1] / "suites"))
import programs
import sessions

import pterun
from pterun import cli

PLUGIN = Path(__file__).with_name("libtest_device.so.0")
pterun.load_library(PLUGIN)
COUNTERS = ctypes.CDLL(str(PLUGIN))
for counter in ("live_bytes", "uploaded_bytes", "kernels_run", "replays"):
    getattr(COUNTERS, f"pterun_test_{counter}").restype = ctypes.c_int64

ALL, HALF, OTHER_HALF, NONE, IGNORES_WAITS, RUNS_ON_HOST = (f"test:{i}" for i in range(6))


def operators_run(program, name):
    inputs = programs.calls(name)[0][0]
    return [event.operator for event in program.load_method("forward").profile(inputs)]


@pytest.mark.parametrize("device", [ALL, HALF, OTHER_HALF, NONE])
@pytest.mark.parametrize("name", programs.RUNNABLE)
def test_matches_eager_wherever_the_calls_are_placed(name, device):
    before = COUNTERS.pterun_test_live_bytes()
    with programs.load(name, device=device) as program:
        for _ in range(4):  # The last two are replayed, as far as they can be.
            programs.assert_program_matches(name, program.session())
            programs.assert_program_matches(name, program)
            program.reset()
    assert COUNTERS.pterun_test_live_bytes() <= before


@pytest.mark.parametrize("name", ["resnet", "llm_int4_xnnpack"])
def test_no_call_needs_a_transfer_if_the_device_has_every_kernel(name):
    before = COUNTERS.pterun_test_kernels_run()
    program = programs.load(name, device="test")
    assert not {"upload", "download"} & {*operators_run(program, name)}
    assert COUNTERS.pterun_test_kernels_run() - before > 10
    assert program.load_method("forward").cpu_operators == {}


def test_nothing_crosses_if_it_has_none():
    program = programs.load("resnet", device=NONE)
    names = operators_run(program, "resnet")
    assert not {"upload", "download"} & {*names}
    left = program.load_method("forward").cpu_operators
    assert left["aten::convolution.out"] == names.count("aten::convolution.out") > 0


def test_inspect_lists_what_is_left_on_the_cpu(capsys):
    arguments = ["inspect", str(programs.path("resnet")), "--device"]
    assert cli.main([*arguments, ALL]) == 0
    assert "all but shape arithmetic runs on test:0" in capsys.readouterr().out
    assert cli.main([*arguments, NONE]) == 0
    assert "aten::convolution.out" in capsys.readouterr().out.partition("left on the CPU")[2]


def test_a_static_plan_is_replayed():
    program = programs.load("resnet", device=ALL)
    for _ in range(3):
        programs.assert_program_matches("resnet", program)
    kernels, replays = COUNTERS.pterun_test_kernels_run(), COUNTERS.pterun_test_replays()
    program(*programs.calls("resnet")[0][0])
    assert COUNTERS.pterun_test_replays() - replays == 1
    # Those that read the input or write the output.
    assert COUNTERS.pterun_test_kernels_run() - kernels == 2


def test_a_recording_is_replayed_only_on_its_own_buffers():
    program = programs.load("odd_buffers", device=ALL)
    for count in (2, 20):  # The second is more than are kept.
        group = [program.session() for _ in range(count)]
        before = COUNTERS.pterun_test_replays()
        for session in group * 3:
            session.reset()
            programs.assert_program_matches("odd_buffers", session)
        assert COUNTERS.pterun_test_replays() > before


@pytest.mark.parametrize("name", ["resnet", "state", "branch"])
def test_a_missing_wait_shows(name):
    with pytest.raises(AssertionError):
        programs.assert_program_matches(name, programs.load(name, device=IGNORES_WAITS))


def test_the_host_cannot_touch_the_devices_memory():
    def touch():
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        programs.assert_program_matches("linear", programs.load("linear", device=RUNS_ON_HOST))

    assert sessions.in_child(touch).status == -signal.SIGSEGV


def test_weights_are_uploaded_once(tmp_path):
    before = COUNTERS.pterun_test_uploaded_bytes()
    adapters = [sessions.load_adapter(name, tmp_path, device="test") for name in "ab"]
    for adapter, shift in zip(adapters, (100, 200), strict=True):
        for session in (adapter, adapter.session()):
            sessions.assert_adapter_works(session, shift)
    assert 16 << 20 <= COUNTERS.pterun_test_uploaded_bytes() - before < 17 << 20


@pytest.mark.parametrize("device", [ALL, HALF, OTHER_HALF, NONE])
def test_sessions_are_copied_and_reset_on_the_device(device):
    session = sessions.load(device=device).session()
    sessions.write(session, position=0, key=1, token=0)
    branch = session.copy()
    session.reset()
    assert sessions.write(branch, position=1, key=2, token=1) == ([1, 2, 0, 0], [10, 20, 0, 0])
    assert sessions.write(session, position=2, key=3, token=2) == ([0, 0, 3, 0], [0, 0, 30, 0])


def test_a_failure_that_shows_only_at_the_wait_still_guards_the_buffers():
    program = sessions.load(device=ALL)
    with pytest.raises(pterun.ExecutionError, match="index 99 is out of range"):
        sessions.write(program, position=0, key=1, token=99)
    with pytest.raises(pterun.StateError, match="half updated"):
        sessions.write(program, position=1, key=2, token=1)
    program.reset()
    assert sessions.write(program, position=1, key=2, token=1) == ([0, 2, 0, 0], [0, 20, 0, 0])


def test_device_memory_follows_the_shapes():
    before = COUNTERS.pterun_test_live_bytes()
    image = sessions.load(device=ALL).load_method("image")
    for side in (16, 16, 64, 8, 64, 64):
        sessions.assert_image_works(image, side)
    assert COUNTERS.pterun_test_live_bytes() - before < 64 << 20  # Its bounds would need 4 GiB.


def test_threads_each_have_a_stream():
    program = programs.load("encoder_dynamic", device=HALF)
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(
                lambda _: programs.assert_program_matches("encoder_dynamic", program), range(6)
            )
        )


def test_a_forked_child_is_refused_and_can_load_its_own():
    program = programs.load("state", device=ALL)
    programs.assert_program_matches("state", program)

    def use():
        with pytest.raises(pterun.StateError, match="before this process was forked"):
            program(np.ones((1, 3), np.float32), np.zeros(1, np.int64))
        program.close()
        programs.assert_program_matches("state", programs.load("state", device=ALL))

    assert sessions.in_child(use).status == os.EX_OK


def test_the_device_decides_which_indices_it_has():
    with pytest.raises(pterun.InputError, match="no such test device"):
        programs.load("linear", device="test:9")
    with pytest.raises(pterun.UnsupportedError, match=r"this process has \[cpu, test\]"):
        programs.load("linear", device="metal")
