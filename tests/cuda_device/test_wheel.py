"""The installed wheel on a machine without a driver, which is how the emulators run it."""

import ctypes
import importlib
import sys

import pytest

import pterun
import pterun_cuda

MODEL = "examples/lines.pte"


def has_driver():
    try:
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    except OSError:
        return False


@pytest.mark.skipif(has_driver(), reason="this machine has NVIDIA's driver")
def test_the_device_is_there_and_asks_for_a_driver():
    with pytest.raises(pterun.UnsupportedError, match=r"cannot load NVIDIA's driver.*Install"):
        pterun.load(MODEL, device="cuda")


def test_the_cpu_works_as_before():
    assert "falling diagonal" in pterun.load(MODEL).load_method("labels")()


def test_another_version_of_pterun_is_refused(monkeypatch):
    monkeypatch.setattr(pterun, "__version__", "0.0.9")
    with pytest.raises(pterun.UnsupportedError, match=r"needs pterun 0\.1\.0, but 0\.0\.9 is"):
        importlib.reload(pterun_cuda)
