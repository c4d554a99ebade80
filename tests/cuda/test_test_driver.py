"""The test driver runs right programs rightly, and catches each kind of mistake."""

import contextlib
import ctypes
import os
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpu_driver
import numpy as np
import pytest
from gpu_driver import DriverError, call, get

IS_SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")
# A header and one entry, which says that it is a cubin for sm_90.
FATBIN = np.frombuffer(struct.pack("<IHHQHHIQ12xI32x", 0xBA55ED50, 1, 16, 64, 2, 0, 64, 0, 90), "q")
LEGACY, BLOCKING = 0, 0
GLOBAL, THREAD_LOCAL, RELAXED = range(3)
ITEMS = 1000


@pytest.fixture(autouse=True)
def context():
    with gpu_driver.context():
        yield
        gpu_driver.reset()


@pytest.fixture
def data(context):
    address = get("cuMemAlloc", 4 * ITEMS)
    call("cuMemsetD8Async", address, 0, 4 * ITEMS, LEGACY)
    call("cuStreamSynchronize", LEGACY)
    yield address
    gpu_driver.reset()
    call("cuMemFree", address)


@pytest.fixture
def stream(context):
    return gpu_driver.new_stream()


def launch(name, data, is_faulty=False, grid=(1, 1, 1), threads=128, stream=LEGACY):
    module = get("cuModuleLoadData", FATBIN.ctypes.data)
    function = get("cuModuleGetFunction", module, f"probe_{name}".encode())
    probe = np.array([data, is_faulty], np.int64)
    parameters = (ctypes.c_void_p * 1)(probe.ctypes.data)
    call("cuLaunchKernel", function, *grid, threads, 1, 1, 0, stream, parameters, None)


def read(data, count=1):
    values = np.empty(count, np.int32)
    call("cuMemcpyDtoH", values.ctypes.data, data, values.nbytes)
    return values.tolist()


@contextlib.contextmanager
def caught(error, report):
    with pytest.raises(DriverError, match=f"^{error}$"):
        yield
    (line,) = gpu_driver.take_reports()
    assert report in line


def test_each_thread_runs_once_in_an_order_that_the_seed_decides(data):
    orders = []
    for seed in (1, 2, 1):
        gpu_driver.reset()
        gpu_driver.configure(seed=seed)
        call("cuMemsetD8Async", data, 0, 4, LEGACY)
        launch("Queue", data, grid=(3, 2, 4), threads=40)
        orders.append(read(data, 961)[1:])
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(960))
    assert orders[0] == orders[2]
    assert [x // 40 for x in orders[0]] != [x // 40 for x in orders[1]]
    assert [x % 40 for x in orders[0]] != [x % 40 for x in orders[1]]


def test_shuffles_and_ballots(data):
    launch("Shuffles", data, threads=64)
    ballot = sum(1 << lane for lane in range(20) if lane % 3 == 0)
    second_ballot = sum(1 << lane for lane in range(20) if lane % 3 == 1)
    for i, results in enumerate(np.reshape(read(data, 64 * 6), (64, 6)).tolist()):
        up, down = i - 3 * (i % 16 >= 3), i + 3 * (i % 16 < 13)
        voted = (ballot if i < 32 else second_ballot) * (i % 32 < 20)
        assert results == [i // 8 * 8 + 3, up, down, i ^ 5, i ^ 1, voted]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Reverse", [*range(127, -1, -1)]), ("ReverseTwice", [*range(128)]), ("Count", [128])],
)
def test_a_race_gives_a_wrong_answer(name, expected, data):
    for is_faulty in (False, True):
        call("cuMemsetD8Async", data, 0, 4, LEGACY)
        launch(name, data, is_faulty)
        assert (read(data, len(expected)) != expected) == is_faulty


def test_shared_and_fresh_memory_hold_junk(data):
    launch("Inherit", data, grid=(8, 1, 1))
    assert read(data, 8) == [-1, -1, -1, 7, -1, -1, -1, -1]
    fresh = get("cuMemAlloc", 8)
    assert read(fresh, 2) == [-1, -1]
    call("cuMemFree", fresh)


@pytest.mark.parametrize(
    ("name", "error", "report"),
    [
        ("LeaveBeforeBarrier", "LAUNCH_FAILED", "only 101 of 128 threads reach the barrier"),
        ("TwoBarriers", "LAUNCH_FAILED", "but others at"),
        ("LeaveBeforeShuffle", "LAUNCH_FAILED", "lane 4 shuffles from lane 5, which is absent"),
        ("SkipShuffle", "LAUNCH_FAILED", "waits for the lanes 0x20"),
        ("MaskWithoutOwnLane", "LAUNCH_FAILED", "its own lane is not in the mask"),
        ("MixShuffles", "LAUNCH_FAILED", "another mask or function"),
        ("LoadVector", "MISALIGNED_ADDRESS", "misaligned address"),
        ("StoreVector", "MISALIGNED_ADDRESS", "misaligned address"),
        ("OverrunTile", "ILLEGAL_ADDRESS", "the array has no index 0x80"),
        *([] if IS_SANITIZED else [("Divide", "LAUNCH_FAILED", "division by zero")]),
    ],
)
def test_a_kernels_mistake_fails_the_wait_and_all_later_calls(name, error, report, data):
    launch(name, data)
    call("cuCtxSynchronize")
    launch(name, data, is_faulty=True)
    with caught(error, report):
        call("cuCtxSynchronize")
    with pytest.raises(DriverError, match=error):
        get("cuMemAlloc", 8)


def in_a_new_process(code):
    start = "from test_test_driver import *\nwith gpu_driver.context():\n"
    command = [sys.executable, "-c", f"{start} data = get('cuMemAlloc', 508); {code}"]
    paths = f"{Path(__file__).parent}:{os.environ['PYTHONPATH']}"
    return subprocess.run(
        command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True
    )


def test_an_access_just_past_an_allocation():
    errors = in_a_new_process("launch('Increment', data); read(data)").stderr
    assert ("AddressSanitizer" if IS_SANITIZED else "offset 508 of an allocation of 508") in errors


def test_the_host_cannot_touch_the_devices_memory():
    result = in_a_new_process("print(read(data), flush=True); ctypes.string_at(data, 4)")
    assert result.stdout == "[-1]\n"
    assert "SEGV" in result.stderr if IS_SANITIZED else result.returncode == -signal.SIGSEGV


def test_a_wild_address():
    gpu_driver.configure(host_memory=1)
    launch("Increment", 4096)
    with caught("ILLEGAL_ADDRESS", "is not mapped"):
        call("cuCtxSynchronize")


# ASan takes the place of the checks that these need.
if not IS_SANITIZED:

    def test_a_kernel_cannot_touch_the_hosts_memory():
        values = np.zeros(128, np.int32)
        launch("Increment", values.ctypes.data)
        with caught("ILLEGAL_ADDRESS", "which is the host's"):
            call("cuCtxSynchronize")

    def test_a_kernel_cannot_touch_another_devices_memory_or_freed_memory(data):
        with gpu_driver.context(1), caught("ILLEGAL_ADDRESS", "4000 bytes on device 0"):
            launch("Increment", data)
            call("cuCtxSynchronize")
        call("cuMemFree", freed := get("cuMemAlloc", 512))
        launch("Increment", freed)
        with caught("ILLEGAL_ADDRESS", "it reads 4 bytes"):
            call("cuCtxSynchronize")


@pytest.mark.parametrize(
    ("grid", "threads", "report"),
    [
        ((0, 1, 1), 1, "empty"),
        ((1, 1, 1), 0, "empty"),
        ((2**31, 1, 1), 1, "grid is too large"),
        ((1, 65536, 1), 1, "grid is too large"),
        ((1, 1, 65536), 1, "grid is too large"),
        ((1, 1, 1), 129, "block is too large"),
    ],
)
def test_launch_limits(grid, threads, report, data):
    with caught("INVALID_VALUE", report):
        launch("Increment", data, grid=grid, threads=threads)


def test_calls_need_the_right_context_and_ranges(data, stream):
    with ThreadPoolExecutor() as pool, caught("INVALID_CONTEXT", "no context is current"):
        pool.submit(get, "cuMemAlloc", 8).result()
    with gpu_driver.context(1), caught("INVALID_HANDLE", "not the current context's"):
        launch("Increment", data, stream=stream)
    with caught("INVALID_VALUE", "not within an allocation"):
        read(data + 4, ITEMS)
    with caught("INVALID_VALUE", "overlap"):
        call("cuMemcpyDtoDAsync", data, data + 4, 8, stream)


def test_work_is_done_only_when_something_waits_for_it(data, stream):
    launch("Increment", data, stream=stream)
    call("cuEventRecord", event := get("cuEventCreate", 0), stream)
    launch("Increment", data, stream=stream)
    assert read(data) == [0]
    call("cuStreamWaitEvent", LEGACY, event, 0)
    assert read(data) == [1]
    call("cuStreamSynchronize", stream)
    assert read(data) == [2]
    launch("Increment", data, stream=gpu_driver.new_stream(flags=BLOCKING))
    assert read(data) == [3]


def test_copies_return_before_they_are_done(data, stream):
    source, result = np.array([5], np.int32), np.array([9], np.int32)
    call("cuMemcpyHtoD", data, source.ctypes.data, 4)
    call("cuMemcpyDtoHAsync", result.ctypes.data, data, 4, stream)
    call("cuMemcpyHtoDAsync", data + 4, source.ctypes.data, 4, stream)
    source[0] = 6
    assert result == 9
    call("cuStreamSynchronize", stream)
    assert (result, read(data, 2)) == (0, [5, 6])


def test_a_free_in_use_is_counted(stream):
    launch("Increment", data := get("cuMemAlloc", 512), stream=stream)
    with gpu_driver.counting() as change:
        call("cuMemFree", data)
    assert (change["frees_in_use"], change["live_bytes"]) == (1, -512)


def test_a_graph_repeats_what_was_captured(data, stream):
    seen = []
    look = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda at: seen.append(ctypes.string_at(at, 1)))
    call("cuStreamBeginCapture", stream, GLOBAL)
    launch("Increment", data, stream=stream)
    call("cuLaunchHostFunc", stream, look, data)
    call("cuStreamEndCapture", stream, ctypes.byref(graph := ctypes.c_void_p()))
    executable = get("cuGraphInstantiateWithFlags", graph, 0)
    call("cuGraphDestroy", graph)
    for _ in range(2):
        call("cuGraphLaunch", executable, stream)
    call("cuGraphExecDestroy", executable)
    call("cuStreamSynchronize", stream)
    assert seen == [b"\1", b"\2"]


def allocate():
    with gpu_driver.context():
        call("cuMemFree", get("cuMemAlloc", 8))


def allocate_in_another_thread():
    with ThreadPoolExecutor() as pool:
        pool.submit(allocate).result()


@pytest.mark.parametrize(
    ("mode", "action", "is_allowed"),
    [
        (GLOBAL, allocate_in_another_thread, False),
        (THREAD_LOCAL, allocate_in_another_thread, True),
        (THREAD_LOCAL, allocate, False),
        (RELAXED, allocate, True),
        (RELAXED, lambda: call("cuCtxSynchronize"), False),
    ],
)
def test_a_forbidden_call_invalidates_a_capture(mode, action, is_allowed, stream):
    call("cuStreamBeginCapture", stream, mode)
    with contextlib.nullcontext() if is_allowed else caught("STREAM_CAPTURE_UNSUPPORTED", "captur"):
        action()
    with (
        contextlib.nullcontext() if is_allowed else pytest.raises(DriverError, match="INVALIDATED")
    ):
        call("cuStreamEndCapture", stream, ctypes.byref(ctypes.c_void_p()))
    call("cuStreamSynchronize", stream)


def test_planned_failures_and_limits():
    gpu_driver.fail("cuStreamCreate", 2, calls_before=1)
    gpu_driver.new_stream()
    with pytest.raises(DriverError, match="OUT_OF_MEMORY"):
        gpu_driver.new_stream()
    gpu_driver.configure(memory_limit=1000, sm=80)
    with pytest.raises(DriverError, match="OUT_OF_MEMORY"):
        get("cuMemAlloc", 1001)
    with pytest.raises(DriverError, match="NO_BINARY_FOR_GPU"):
        get("cuModuleLoadData", FATBIN.ctypes.data)
