"""Times cclabel's CPU kernel against scipy.ndimage.label on 2048x2048 masks, both on one thread.

Needs cclabel's wheel and scipy. The two take turns, so a change in load falls on both.
"""

import statistics
import time

import numpy as np
import torch
from scipy import ndimage

import cclabel

SIZE = 2048
ROUNDS = 21


def masks() -> dict[str, torch.Tensor]:
    noise = np.random.default_rng(0).random((SIZE, SIZE))
    smooth = ndimage.gaussian_filter(noise, 6)
    arrays = {
        "blobs": smooth > np.median(smooth),
        **{f"noise, {percent}% set": noise < percent / 100 for percent in (1, 10, 50, 90)},
        "checkerboard": np.indices(noise.shape).sum(0) % 2 == 0,
        "empty": noise < 0,
        "full": noise >= 0,
    }
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def compare(mask: torch.Tensor, connectivity: int) -> tuple[float, float]:
    """The median milliseconds of cclabel and of scipy."""
    structure = ndimage.generate_binary_structure(2, connectivity // 4)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        labels = cclabel.label(mask, connectivity)
        middle = time.perf_counter()
        expected, _ = ndimage.label(mask.numpy(), structure)
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)
        np.testing.assert_array_equal(labels.numpy(), expected)
    return statistics.median(ours) * 1e3, statistics.median(theirs) * 1e3


def main() -> None:
    print(f"{'mask':16} {'connectivity':>12} {'cclabel ms':>11} {'scipy ms':>9} {'ratio':>6}")
    for name, mask in masks().items():
        for connectivity in (4, 8):
            ours, theirs = compare(mask, connectivity)
            print(f"{name:16} {connectivity:12} {ours:11.1f} {theirs:9.1f} {theirs / ours:6.1f}")


if __name__ == "__main__":
    main()
