"""What pterun/device.h promises, on a driver that does all work as late as it may."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import gpu_driver
import numpy as np
import pytest
from table import call, get

import pterun

MIB = 1 << 20
GPU = get("open", None, 0)
# These outgrow the pinned buffer, fill it, and exceed it.
SIZES = [1, 1000, 300_000, 3 * MIB, 4 * MIB + 1]


@pytest.fixture(autouse=True)
def clean_driver():
    yield
    gpu_driver.reset()
    assert gpu_driver.take_reports() == []
    assert gpu_driver.counters()["context_depth"] == 0


@pytest.fixture
def stream():
    yield (stream := get("new_stream", GPU))
    call("wait", stream)
    call("free_stream", stream)


@pytest.fixture
def allocate(stream):
    blocks = []
    yield lambda size: blocks.append(get("allocate", GPU, size)) or blocks[-1]
    call("wait", stream)
    for block in blocks:
        call("deallocate", GPU, block)


@pytest.fixture
def no_outputs():
    """Running out of memory empties the caches."""
    with pytest.raises(pterun.LimitError):
        get("allocate", GPU, 1 << 60)


def noise(size):
    return np.frombuffer(np.random.default_rng(size).bytes(size), np.uint8).copy()


def read(stream, block, size):
    call("download", stream, host := np.empty(size, np.uint8), block, size)
    call("wait", stream)
    return host


def fill_on(callers_stream, block, value, size):
    with gpu_driver.context():
        gpu_driver.call("cuMemsetD8Async", block, value, size, callers_stream)


def test_an_index_has_one_context():
    assert get("open", None, 0) == GPU != get("open", None, 1)


def test_the_callers_context_is_put_back(stream, allocate):
    with gpu_driver.context(1):
        before = gpu_driver.get("cuCtxGetCurrent")
        call("zero", stream, allocate(8), 8)
        with pytest.raises(pterun.LimitError):
            allocate(1 << 60)
        assert gpu_driver.get("cuCtxGetCurrent") == before


def test_uploads_have_read_their_bytes_and_downloads_arrive_by_the_wait(stream, allocate):
    blocks = [(size, allocate(size)) for size in SIZES * 2]
    for size, block in blocks:
        call("upload", stream, block, host := noise(size), size)
        host[:] = 0
    hosts = [np.empty(size, np.uint8) for size, _ in blocks]
    for host, (size, block) in zip(hosts, blocks, strict=True):
        call("download", stream, host, block, size)
    call("wait", stream)
    assert all(np.array_equal(host, noise(host.size)) for host in hosts)


def test_small_transfers_do_not_wait(stream, allocate):
    block, host = allocate(600_000), noise(600_000)
    for _ in range(2):
        with gpu_driver.counting() as calls:
            call("upload", stream, block, host, host.size)
            read(stream, block, 4000)
    assert (calls["cuStreamSynchronize"], calls["cuMemHostAlloc"]) == (1, 0)


def test_downloads_to_one_place_keep_their_order(stream, allocate):
    size = SIZES[-1]
    small, large, host = allocate(8), allocate(size), np.ones(size, np.uint8)
    call("upload", stream, small, np.full(8, 7, np.uint8), 8)
    call("zero", stream, large, size)
    call("download", stream, host, small, 8)
    call("download", stream, host, large, size)
    call("wait", stream)
    assert not host.any()


def test_transfers_work_without_pinned_memory(stream, allocate):
    gpu_driver.fail("cuMemHostAlloc", 2)
    call("upload", stream, block := allocate(99), host := noise(99), 99)
    host[:] = 0
    assert np.array_equal(read(stream, block, 99), noise(99))


def test_a_failed_wait_delivers_nothing_later(stream, allocate):
    call("download", stream, host := np.zeros(8, np.uint8), allocate(8), 8)
    gpu_driver.fail("cuStreamSynchronize", 700)
    with pytest.raises(pterun.ExecutionError, match=r"ILLEGAL_ADDRESS \(700\).*restart"):
        call("wait", stream)
    call("wait", stream)
    assert not host.any()


@pytest.mark.parametrize("failing", [None, "cuEventCreate", "cuMemHostGetDevicePointer"])
def test_a_stream_leaves_nothing_behind(failing, allocate):
    block = allocate(8)
    with gpu_driver.counting() as change:
        if failing:
            gpu_driver.fail(failing, 2)
            with pytest.raises(pterun.LimitError, match=f"out of memory: {failing}"):
                get("new_stream", GPU)
        else:
            read(stream := get("new_stream", GPU), block, 8)
            call("free_stream", stream)
    assert (change["pinned_bytes"], change["cuStreamCreate"], change["cuStreamDestroy"]) == (
        0,
        1,
        1,
    )


def test_a_recording_runs_only_when_it_is_replayed(stream, allocate):
    block, ones = allocate(8), np.ones(8, np.uint8)
    call("upload", stream, block, ones, 8)
    call("begin_recording", stream)
    call("zero", stream, block, 4)
    with pytest.raises(pterun.StateError, match="an upload cannot be recorded"):
        call("upload", stream, block, ones, 8)
    recording = get("end_recording", stream)
    for _ in range(2):
        assert read(stream, block, 8).all()
        call("replay", stream, recording)
        assert read(stream, block, 8).tolist() == [0] * 4 + [1] * 4
        call("upload", stream, block, ones, 8)
    with gpu_driver.counting() as calls:
        call("free_recording", GPU, recording)
    assert calls["cuGraphExecDestroy"] == 1


@pytest.mark.parametrize(
    "failing", ["cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphInstantiateWithFlags", None]
)
def test_a_stream_works_after_a_recording_that_failed_or_never_ended(
    stream, allocate, failing, no_outputs
):
    block = allocate(8)

    def record():
        call("begin_recording", stream)
        call("zero", stream, block, 8)
        return get("end_recording", stream) if failing else call("wait", stream)

    if failing:
        gpu_driver.fail(failing, 901)
        with pytest.raises(pterun.ExecutionError, match="STREAM_CAPTURE_INVALIDATED"):
            record()
    else:
        record()
    call("upload", stream, block, noise(8), 8)
    assert np.array_equal(read(stream, block, 8), noise(8))
    # No capture is thought to be open.
    with gpu_driver.counting() as change:
        call("deallocate_output", GPU, get("allocate_output", GPU, 300 * MIB))
    assert change["live_bytes"] == 0


@pytest.mark.parametrize("theirs", [0, 1, 2, "their own"])
def test_following_the_callers_stream(stream, allocate, theirs):
    theirs = gpu_driver.new_stream() if theirs == "their own" else theirs
    call("zero", stream, block := allocate(8), 8)
    call("wait", stream)
    fill_on(theirs, block, 5, 8)
    assert not read(stream, block, 8).any()
    call("follow", stream, theirs)
    assert (read(stream, block, 8) == 5).all()


def test_the_callers_capture_is_not_joined_or_spoiled(stream, allocate):
    theirs = gpu_driver.new_stream()
    with gpu_driver.context():
        gpu_driver.call("cuStreamBeginCapture", theirs, 0)
        with pytest.raises(pterun.StateError, match=r"capturing a CUDA graph.*call outside"):
            call("follow", stream, theirs)
        read(stream, allocate(8), 8)
        gpu_driver.call("cuStreamEndCapture", theirs, ctypes.byref(ctypes.c_void_p()))


def test_an_output_is_not_reused_while_the_callers_stream_has_it(stream, no_outputs):
    theirs, seen = gpu_driver.new_stream(), set()
    with gpu_driver.counting() as calls:
        for _ in range(200):
            call("zero", stream, block := get("allocate_output", GPU, 8), 8)
            call("wait", stream)
            if block in seen:
                # Any work that was left on it now shows.
                with gpu_driver.context():
                    gpu_driver.call("cuStreamSynchronize", theirs)
            seen.add(block)
            assert not read(stream, block, 8).any()
            fill_on(theirs, block, 5, 8)
            call("deallocate_output", GPU, block)
    assert len(seen) == calls["cuMemAlloc"] == 33
    assert calls["cuCtxSynchronize"] <= 200 // 32


def test_dropped_outputs_are_bounded(no_outputs):
    with gpu_driver.counting() as change:
        for block in [get("allocate_output", GPU, 100 * MIB) for _ in range(9)]:
            call("deallocate_output", GPU, block)
    assert 0 < change["live_bytes"] <= 512 * MIB


def test_the_gpu_is_not_waited_for_during_a_recording(stream, no_outputs):
    call("begin_recording", stream)
    with gpu_driver.counting() as calls:
        blocks = set()
        for _ in range(40):
            blocks.add(block := get("allocate_output", GPU, 8))
            call("deallocate_output", GPU, block)
    call("free_recording", GPU, get("end_recording", stream))
    assert (len(blocks), calls["cuCtxSynchronize"]) == (40, 0)


def test_running_out_of_memory_frees_the_caches_and_then_says_what_to_do(allocate, no_outputs):
    gpu_driver.configure(memory_limit=gpu_driver.counters()["live_bytes"] + 10 * MIB)
    call("deallocate_output", GPU, get("allocate_output", GPU, 8 * MIB))
    allocate(6 * MIB)
    message = r"out of memory: GPU 0 has 4 of \d+ MiB free, but 5 MiB more are needed. Free some"
    for function in ("allocate", "allocate_output"):
        with pytest.raises(pterun.LimitError, match=message):
            get(function, GPU, 5 * MIB)


def test_threads_never_hold_one_block_or_spoil_a_recording(no_outputs):
    def work(value):
        stream = get("new_stream", GPU)
        for _ in range(60):
            block = get("allocate_output", GPU, 8)
            call("upload", stream, block, np.full(8, value, np.uint8), 8)
            call("begin_recording", stream)
            call("free_recording", GPU, get("end_recording", stream))
            assert (read(stream, block, 8) == value).all()
            call("deallocate_output", GPU, block)
        call("free_stream", stream)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, range(3)))
