"""The launch code and the kernels' logic, on driver.cc. CPU tensors stand in for the GPU's."""

import ctypes
import os
from types import SimpleNamespace

import pytest
import torch
from masks import MASKS
from reference import assert_labels

from cclabel import _cuda, _driver

DRIVER = ctypes.CDLL(os.path.abspath(os.environ["TEST_DRIVER"]))
NOISE = torch.from_numpy(MASKS["width 65"])


def variable(name, kind=ctypes.c_int):
    return kind.in_dll(DRIVER, f"test_{name}")


@pytest.fixture(autouse=True)
def stream(monkeypatch):
    _driver._driver.cache_clear()
    _cuda._load.cache_clear()
    variable("sm").value, variable("host_threads").value, variable("loads").value = 90, 1, 0
    variable("failing_kernel", ctypes.c_char_p).value = b""
    stream = SimpleNamespace(device_index=0, cuda_stream=0)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(ctypes, "CDLL", {"libcuda.so.1": DRIVER}.__getitem__)
    yield stream
    assert variable("context_depth").value == 0


def label(mask, connectivity=8):
    labels = torch.full(mask.shape, -7, dtype=torch.int32)
    _cuda.label(mask, labels, connectivity)
    return labels


@pytest.mark.parametrize("host_threads", [1, 4])
@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("name", MASKS)
def test_labels_equal_scipys_in_any_thread_order(name, connectivity, host_threads):
    variable("host_threads").value = host_threads
    mask = torch.from_numpy(MASKS[name])
    assert_labels(label(mask, connectivity), mask, connectivity)


def test_a_grid_smaller_than_the_job(monkeypatch):
    monkeypatch.setattr(_cuda, "_MAX_BLOCKS", 2)
    assert_labels(label(NOISE), NOISE, 8)


def test_it_follows_the_stream_and_device_and_loads_once_for_each(stream):
    for stream.device_index, stream.cuda_stream in [(1, 0x7F12_3456_7890), (0, 0), (1, 0x40)]:
        assert_labels(label(NOISE), NOISE, 8)
        assert variable("last_device").value == stream.device_index
        assert variable("last_stream", ctypes.c_size_t).value == stream.cuda_stream
    assert variable("loads").value == 2


@pytest.mark.parametrize("sm", [75, 89, 103, 110, 121, 130])
def test_gpus_that_a_cubin_or_the_ptx_covers(sm):
    variable("sm").value = sm
    assert_labels(label(NOISE), NOISE, 8)


@pytest.mark.parametrize(
    ("sm", "advice"),
    [
        (70, "Install cclabel-0.1.0+cu129-py3-none-manylinux_2_28_x86_64.whl."),
        (61, "Install cclabel-0.1.0+cu126-py3-none-manylinux_2_28_x86_64.whl."),
        (35, "build one with 3.5 in its arch list."),
    ],
)
def test_a_gpu_without_code_is_told_which_wheel_to_use(sm, advice):
    variable("sm").value = sm
    with pytest.raises(RuntimeError, match=rf"GPU 0 is sm_{sm}, but cclabel-0.1.0\+cu130") as error:
        label(NOISE)
    assert str(error.value).endswith(advice)


def test_a_failed_launch_raises():
    variable("failing_kernel", ctypes.c_char_p).value = b"Merge"
    with pytest.raises(
        RuntimeError, match=r"cuLaunchKernel failed with CUDA_ERROR_LAUNCH_FAILED \(719\)"
    ):
        label(NOISE)


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: type(DRIVER)(f"/nonexistent/{name}"))
    with pytest.raises(RuntimeError, match=r"cannot load NVIDIA's driver, libcuda\.so\.1"):
        label(NOISE)
