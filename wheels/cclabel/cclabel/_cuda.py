"""Launches the kernels of src/threads.h, on torch's current stream of the mask's device."""

import ctypes
from itertools import pairwise

import torch

from cclabel import _library

_GROUP = 32
_BLOCK_THREADS = 256
_MAX_BLOCKS = 1 << 20


class _Job(ctypes.Structure):
    _fields_ = (
        ("threads", ctypes.c_int64),
        ("mask", ctypes.c_void_p),
        ("parents", ctypes.c_void_p),
        ("labels", ctypes.c_void_p),
        ("width", ctypes.c_int64),
        ("pixels", ctypes.c_int64),
        ("connectivity", ctypes.c_int64),
        ("fine", ctypes.c_void_p),
        ("fine_count", ctypes.c_int64),
        ("coarse", ctypes.c_void_p),
        ("coarse_count", ctypes.c_int64),
    )


def label(images: torch.Tensor, labels: torch.Tensor, connectivity: int) -> None:
    """`images` is a dense [N, H, W] that is not empty. Nothing here waits for the GPU."""
    stream = torch.cuda.current_stream(images.device)
    count, height, width = images.shape

    # torch's allocator reuses these only for later work on this stream, so they can be dropped.
    parents = torch.empty_like(labels)
    levels = [labels.new_empty(count, -(-height * width // _GROUP))]
    while levels[-1].shape[1] > 1:
        levels.append(labels.new_empty(count, -(-levels[-1].shape[1] // _GROUP)))

    def launch(
        kernel: str, coarse: torch.Tensor | None = None, fine: torch.Tensor | None = None
    ) -> None:
        threads = (labels if coarse is None else coarse).numel()
        pointers = images.data_ptr(), parents.data_ptr(), labels.data_ptr()
        job = _Job(threads, *pointers, width, height * width, connectivity)
        if coarse is not None:
            job.coarse, job.coarse_count = coarse.data_ptr(), coarse.shape[1]
        if fine is not None:
            job.fine, job.fine_count = fine.data_ptr(), fine.shape[1]
        blocks = min(-(-threads // _BLOCK_THREADS), _MAX_BLOCKS)
        _library.launch(
            stream.device_index, stream.cuda_stream, kernel, blocks, _BLOCK_THREADS, job
        )

    launch("Start")
    launch("Merge")
    launch("CountRoots", levels[0])
    for fine, coarse in pairwise(levels):
        launch("SumCounts", coarse, fine)
    for coarse, fine in pairwise(reversed(levels)):
        launch("SpreadCounts", coarse, fine)
    launch("LabelRoots", levels[0])
    launch("LabelOthers")
