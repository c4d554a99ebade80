"""What a process holds. Each case has a new process, and runs natively only."""

import ctypes
import multiprocessing
import os
import resource
import stat
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import numpy.testing
import programs
import sessions

MIB = 1 << 20


def spawned(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result(timeout=120)


def private_bytes():
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))


def thread_count():
    return len(os.listdir("/proc/self/task"))


def growth_of_adapters(folder):
    adapters = [sessions.load_adapter(name, folder) for name in "ab"]
    sizes = [private_bytes()]
    adapters[0].load_method("prefill")
    sizes.append(private_bytes())
    kept = []
    for adapter, shift in zip(adapters, (100, 200), strict=True):
        for _ in range(16):
            kept.append(adapter.session())
            sessions.assert_adapter_works(kept[-1], shift)
    sizes.append(private_bytes())
    for adapter in adapters:
        adapter.close()
    return [size - sizes[0] for size in (*sizes[1:], private_bytes())]


def test_resident_weights_are_shared_by_methods_sessions_and_adapters_until_closed(tmp_path):
    one, everything, closed = spawned(growth_of_adapters, tmp_path)
    assert 7 * MIB < one < 10 * MIB  # Of 16 in the file: two bytes hold each weight exactly.
    assert everything - one < 3 * MIB
    assert closed < 3 * MIB


def growth_from_a_cache(folder):
    adapter = sessions.load_adapter("a", folder, cache=folder / "cache")
    before = private_bytes()
    sessions.assert_adapter_works(adapter, 100)
    maps = Path("/proc/self/maps").read_text().splitlines()
    mapped = [line.split()[4] for line in maps if str(folder / "cache") in line]
    return private_bytes() - before, mapped


def test_resident_weights_are_one_mapped_file_for_all_who_use_a_cache(tmp_path):
    (first, inodes), (second, same_inodes) = (spawned(growth_from_a_cache, tmp_path) for _ in "12")
    assert max(first, second) < 3 * MIB
    assert len(inodes) == 1
    assert same_inodes == inodes
    [private] = (tmp_path / "cache").iterdir()
    assert stat.S_IMODE(private.stat().st_mode) == 0o700


def give_back_working_memory(keeps_calling):
    image = sessions.load(threads=1).load_method("image")
    sessions.assert_image_works(image, 8)
    before, threads = private_bytes(), thread_count()
    for _ in range(2):
        sessions.assert_image_works(image, 640)
    held = private_bytes() - before
    deadline = time.monotonic() + 60
    while private_bytes() - before > 6 * MIB or (thread_count() > threads and not keeps_calling):
        assert time.monotonic() < deadline
        time.sleep(0.05)
        if keeps_calling:
            sessions.assert_image_works(image, 8)
    sessions.assert_image_works(image, 640)
    return held


def test_resident_working_memory_is_given_back_when_idle_or_when_shapes_shrink():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert min(pool.map(give_back_working_memory, [False, True])) > 20 * MIB


def load_image_with_a_heap_that_keeps_nothing():
    mmap_threshold = -3
    assert ctypes.CDLL(None).mallopt(mmap_threshold, 64 << 10)
    return sessions.load(threads=1).load_method("image"), np.ones((1, 1, 640, 640), np.float32)


def page_faults_of_a_call():
    image, x = load_image_with_a_heap_that_keeps_nothing()
    faults = []
    for _ in range(9):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        _held_over_the_next_call = image(x)
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    return min(faults)


def test_resident_outputs_that_were_freed_serve_later_calls():
    assert spawned(page_faults_of_a_call) < 40  # The output has 400 pages.


def growth_from_outputs():
    image, x = load_image_with_a_heap_that_keeps_nothing()
    for _ in range(3):
        image(x)
    before = private_bytes()
    outputs = [image(x * factor)[0] for factor in range(1, 21)]
    middles = [float(output[0, 0, 9, 9]) for output in outputs]
    del outputs
    return middles, private_bytes() - before


def test_resident_outputs_stay_the_callers_and_few_are_kept():
    middles, growth = spawned(growth_from_outputs)
    assert middles == sorted(set(middles))
    assert growth < 8 * MIB  # Of 31 that were freed.


def refuse_huge_pages():
    """Or the kernel may fill a half-used one at any time. Python 3.15 asks for them for objects."""
    set_thp_disable = 41
    assert ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (set_thp_disable, 1, 0, 0, 0))) == 0


def growth_over_many_calls():
    refuse_huge_pages()
    program, sizes = programs.load("encoder_dynamic"), []
    calls = [inputs for inputs, _ in programs.calls("encoder_dynamic")]
    for count in (500, 10_000):
        for index in range(count):
            program(*calls[index % len(calls)])
        sizes.append(private_bytes())
    return sizes[1] - sizes[0]


def test_resident_memory_stays_flat_over_calls_with_changing_shapes():
    assert spawned(growth_over_many_calls) < 256 << 10  # Less than the smallest block for each.


def threads_started_by(threads):
    before = thread_count()
    sessions.load(threads=threads).load_method("slow_and_stateless")(sessions.identity(160))
    return thread_count() - before


def test_a_load_has_its_own_thread_count():
    assert (spawned(threads_started_by, 1), spawned(threads_started_by, 5)) == (0, 4)


def test_a_spawned_worker_gets_a_program_by_pickle():
    program = sessions.load()
    sessions.count(program)
    assert spawned(sessions.count, program) == (1, 1)
