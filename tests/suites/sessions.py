"""The programs of tests/fixtures/sessions, and ways to call them."""

import lzma
import os
import pickle
import signal
import threading
import time
import traceback
import warnings
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pterun

FOLDER = Path(__file__).parents[1] / "fixtures" / "sessions"
PATH = FOLDER / "sessions.pte"
ZERO = np.zeros(1, np.int64)


def load(**options):
    return pterun.load(PATH, **options)


def write(session, position, key, token):
    """Put a key and the token's value in the cache, and return all its keys and values."""
    outputs = session(np.full((1, 1), key, np.float32), ZERO + position, ZERO + token)
    return tuple(output.ravel().tolist() for output in outputs)


def identity(side):
    return np.eye(side, dtype=np.float32)


def count(session, side=2):
    """How many calls of "slow" have begun and how many have ended, with this one."""
    return tuple(int(output[0]) for output in session.load_method("slow")(identity(side), ZERO))


def noise(session):
    return np.concatenate(session.load_method("noise")()).tolist()


def periodic_product(rows, depth):
    """What the weights of "project" and of the adapters give for a row of ones."""
    return (np.arange(rows * depth, dtype=np.int32) % 7).reshape(rows, depth).sum(1)


def assert_project_works(session):
    [output] = session.load_method("project")(np.ones((2, 64), np.float32))
    np.testing.assert_array_equal(output, [periodic_product(128, 64)] * 2)


def assert_image_works(method, side):
    [output] = method(np.ones((1, 1, side, side), np.float32))
    assert output.shape == (1, 1, side, side)
    np.testing.assert_allclose(output[0, 0, 1:-1, 1:-1], 161, rtol=1e-5)


def load_adapter(name, folder, **options):
    """One of two programs whose 16 MiB of base weights are in one .ptd."""
    base = folder / "base.ptd"
    if not base.exists():
        base.write_bytes(lzma.decompress((FOLDER / "base.ptd.xz").read_bytes()))
    return pterun.load(FOLDER / f"adapter_{name}.pte", data=base, **options)


def assert_adapter_works(new_session, shift):
    # Rows seven apart are equal.
    expected = np.resize(periodic_product(7, 2048), 2048) + shift + 1
    for name, rows in (("prefill", 8), ("decode", 1)):
        [output] = new_session.load_method(name)(np.ones((rows, 2048), np.float32))
        np.testing.assert_array_equal(output, [expected] * rows)


def until_it_raises(function):
    """Call it over and over, for at most a minute."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        function()


@contextmanager
def repeating(function):
    """Call it over and over on another thread."""
    stop, failures = threading.Event(), []

    def repeat():
        try:
            while not stop.is_set():
                function()
        except BaseException as failure:
            failures.append(failure)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if failures:
        raise failures[0]


class Child(NamedTuple):
    status: int  # Minus the signal, if one ended it.
    result: Any


def in_child(function):
    """Call it in the child of a fork, which a hang ends with SIGALRM."""
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Of forking with threads.
        pid = os.fork()
    if pid == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os.write(writer, pickle.dumps(function()))
            os._exit(0)
        except BaseException:
            os.write(writer, pickle.dumps(traceback.format_exc()))
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return Child(status, pickle.loads(result) if result else None)
