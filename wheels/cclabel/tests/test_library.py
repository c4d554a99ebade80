"""The native library without torch or scipy, which is how the emulators run it."""

import ctypes
import importlib.util
import runpy
from pathlib import Path

import numpy as np
import pytest
from masks import MASKS

LIBRARY = runpy.run_path(
    str(Path(importlib.util.find_spec("cclabel").origin).with_name("_library.py"))
)


def flood_fill(image, connectivity):
    steps = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if connectivity == 8 or not (y and x)]
    labels, unseen = (
        np.zeros(image.shape, np.int32),
        dict.fromkeys(map(tuple, np.argwhere(image).tolist())),
    )
    count = 0
    for first in list(unseen):
        count += first in unseen
        stack = [first]
        while stack:
            if (pixel := stack.pop()) in unseen:
                del unseen[pixel]
                labels[pixel] = count
                stack += [(pixel[0] + y, pixel[1] + x) for y, x in steps]
    return labels


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("name", ["any byte", "checkerboard", "full", "width 64", "width 129"])
def test_labels_equal_a_flood_fills(name, connectivity):
    mask = MASKS[name]
    labels = np.empty(mask.shape, np.int32)
    assert LIBRARY["label"](mask.ctypes.data, labels.ctypes.data, *mask.shape, connectivity)
    np.testing.assert_array_equal(labels, [flood_fill(image, connectivity) for image in mask])


def test_a_launch_that_cannot_work_says_why():
    """It also shows that a C++ exception stays inside the library."""
    reasons = "cannot load NVIDIA's driver, .*cuda|there is no GPU 99"
    with pytest.raises(RuntimeError, match=f"cclabel: ({reasons})"):
        LIBRARY["launch"](99, 0, "Start", 1, 1, ctypes.c_int64())
