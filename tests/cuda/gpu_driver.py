"""Loads the test driver as this process's libcuda.so.1, and controls it.

Device 0 has an H100's 132 multiprocessors. Device 1 has 2, so small shapes are large for it.
"""

import contextlib
import ctypes
import os
from collections import Counter
from pathlib import Path

PATH = Path(os.environ.get("TEST_DRIVER") or Path(__file__).parent / "driver/libcuda.so.1")
PATH = PATH.absolute()
LIBRARY = ctypes.CDLL(str(PATH))
for _text in (LIBRARY.test_counters, LIBRARY.test_kernels, LIBRARY.test_take_reports):
    _text.restype = ctypes.c_char_p
LIBRARY.test_set.restype = ctypes.c_bool

NON_BLOCKING = 1


class DriverError(Exception):
    """Its text is the error's name, without CUDA_ERROR_."""


def configure(**settings):
    """These last until reset(). The backend asks for the first three once in a process.

    version: as cuDriverGetVersion gives it.
    devices: 0, 1 or 2.
    sm: 90 for sm_90. A fatbin must have code for it.
    memory_limit: each device's bytes.
    seed: decides the order of blocks and threads.
    blocking: if 1, work is done at once, and not when something waits for it.
    host_memory: if 1, kernels may touch any of the host's memory.
    """
    for name, value in settings.items():
        assert LIBRARY.test_set(name.encode(), ctypes.c_int64(value)), name


def fail(function, error, calls_before=0):
    """Makes one later call of a function give the error. Its name has no _v2."""
    LIBRARY.test_fail(function.encode(), error, calls_before)


def environment(**settings):
    """For a new process that should find the test driver. `cuInit=100` is as fail()."""
    paths = [str(PATH.parent), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return os.environ | {
        "LD_LIBRARY_PATH": ":".join(paths),
        "TEST_DRIVER_SETTINGS": " ".join(f"{name}={value}" for name, value in settings.items()),
    }


def reset():
    """Forgets settings, planned failures, and any kernel's failure. Memory and streams stay."""
    LIBRARY.test_reset()


def counters():
    """Since the process began.

    Calls by function, such as cuGraphLaunch. Runs by kernel, such as kernel:pterun_Fill, in graphs
    too. uploaded_bytes, downloaded_bytes, live_bytes, pinned_bytes, frees_in_use, context_depth,
    and the last_device and last_stream of a launch.
    """
    lines = LIBRARY.test_counters().decode().splitlines()
    return Counter({name: int(count) for name, count in map(str.split, lines)})


@contextlib.contextmanager
def counting():
    """Gives a Counter that afterwards holds how counters() changed."""
    before, change = counters(), Counter()
    yield change
    change.update({name: n - before[name] for name, n in counters().items() if n != before[name]})


def kernels():
    """By name: the most threads in a block, and the bytes of its arguments."""
    lines = map(str.split, LIBRARY.test_kernels().decode().splitlines())
    return {name: (int(threads), int(size)) for name, threads, size in lines}


def take_reports():
    """The mistakes of callers and kernels since the last time. Any that is left fails the test."""
    return LIBRARY.test_take_reports().decode().splitlines()


def call(function, *arguments):
    """Calls the driver API, by cuda.h's newest name. Each int is passed in 64 bits."""
    newest = getattr(LIBRARY, function + "_v2", None) or getattr(LIBRARY, function)
    if code := newest(*(ctypes.c_int64(x) if isinstance(x, int) else x for x in arguments)):
        name = ctypes.c_char_p()
        LIBRARY.cuGetErrorName(code, ctypes.byref(name))
        raise DriverError(name.value.decode().removeprefix("CUDA_ERROR_") if name.value else code)


def get(function, *arguments):
    """What a function writes to its first argument: `get("cuMemAlloc", 64)`."""
    result = ctypes.c_uint64()
    call(function, ctypes.byref(result), *arguments)
    return result.value


@contextlib.contextmanager
def context(device=0):
    """Makes the device's primary context current."""
    call("cuInit", 0)
    call("cuCtxPushCurrent", get("cuDevicePrimaryCtxRetain", get("cuDeviceGet", device)))
    try:
        yield
    finally:
        get("cuCtxPopCurrent")


def new_stream(device=0, flags=NON_BLOCKING):
    with context(device):
        return get("cuStreamCreate", flags)
