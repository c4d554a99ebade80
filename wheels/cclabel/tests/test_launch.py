"""The launch code and the kernels' logic, on the test driver. CPU tensors stand for the GPU's."""

import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import gpu_driver
import pytest
import torch
from masks import MASKS
from reference import assert_labels

from cclabel import _cuda, _library

NOISE = torch.from_numpy(MASKS["width 65"])


@pytest.fixture(autouse=True)
def stream(monkeypatch):
    gpu_driver.configure(host_memory=1, blocking=1)
    stream = SimpleNamespace(device_index=0, cuda_stream=0)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    yield stream
    gpu_driver.reset()
    assert gpu_driver.take_reports() == []
    assert gpu_driver.counters()["context_depth"] == 0


@pytest.fixture
def first_use(monkeypatch, tmp_path):
    """A copy of the library, which has loaded nothing yet."""
    folder = shutil.copytree(Path(_library.__file__).parent, tmp_path / "copy")
    monkeypatch.setattr(_library, "launch", runpy.run_path(str(folder / "_library.py"))["launch"])


def label(mask, connectivity=8):
    labels = torch.full(mask.shape, -7, dtype=torch.int32)
    _cuda.label(mask, labels, connectivity)
    return labels


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("name", MASKS)
def test_labels_equal_scipys_in_any_thread_order(name, connectivity, seed):
    gpu_driver.configure(seed=seed)
    mask = torch.from_numpy(MASKS[name])
    assert_labels(label(mask, connectivity), mask, connectivity)


def test_a_grid_smaller_than_the_job(monkeypatch):
    monkeypatch.setattr(_cuda, "_MAX_BLOCKS", 2)
    assert_labels(label(NOISE), NOISE, 8)


def test_it_follows_the_stream_and_device_and_loads_once_for_each(stream, first_use):
    choices = [(1, gpu_driver.new_stream(1)), (0, 0), (1, gpu_driver.new_stream(1))]
    with gpu_driver.counting() as calls:
        for stream.device_index, stream.cuda_stream in choices:
            assert_labels(label(NOISE), NOISE, 8)
            last = gpu_driver.counters()
            assert last["last_device"] == stream.device_index
            assert last["last_stream"] == stream.cuda_stream
    assert calls["cuModuleLoadData"] == 2


@pytest.mark.parametrize("sm", [75, 89, 103, 110, 121, 130])
def test_gpus_that_a_cubin_or_the_ptx_covers(sm, first_use):
    gpu_driver.configure(sm=sm)
    assert_labels(label(NOISE), NOISE, 8)


@pytest.mark.parametrize(
    ("sm", "advice"),
    [
        (70, "Install cclabel-0.1.0+cu129-py3-none-manylinux_2_28_x86_64.whl."),
        (61, "Install cclabel-0.1.0+cu126-py3-none-manylinux_2_28_x86_64.whl."),
        (35, "build one with 3.5 in its arch list."),
    ],
)
def test_a_gpu_without_code_is_told_which_wheel_to_use(sm, advice, first_use):
    gpu_driver.configure(sm=sm)
    with pytest.raises(RuntimeError, match=rf"GPU 0 is sm_{sm}, but cclabel-0.1.0\+cu130") as error:
        label(NOISE)
    assert str(error.value).endswith(advice)


def test_a_failed_launch_raises():
    gpu_driver.fail("cuLaunchKernel", 719, calls_before=1)
    with pytest.raises(
        RuntimeError, match=r"cuLaunchKernel failed with CUDA_ERROR_LAUNCH_FAILED \(719\)"
    ):
        label(NOISE)
