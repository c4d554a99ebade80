"""Masks that are hard to label, as numpy arrays [N, H, W]."""

import numpy as np

_random = np.random.default_rng(0)


def _noise(density, *shape):
    return _random.random(shape) < density


def _snake(size):
    """One line that winds through the whole image, so labels must travel far, and upwards."""
    mask = np.zeros((size, size), bool)
    mask[:, ::2] = mask[0, 1::4] = mask[-1, 3::4] = True
    return mask[None]


def _every_3x4():
    return (np.arange(4096)[:, None] >> np.arange(12) & 1).astype(bool).reshape(-1, 3, 4)


MASKS = {
    "every 3x4": _every_3x4(),
    "empty": np.zeros((1, 9, 70), bool),
    "full": np.ones((2, 33, 128), bool),
    "one pixel": np.ones((1, 1, 1), bool),
    "one row": _noise(0.6, 2, 1, 1100),
    "one column": _noise(0.6, 2, 1100, 1),
    "checkerboard": (np.indices((1, 40, 67)).sum(0) % 2).astype(bool),
    "diagonals": np.stack([np.eye(70, dtype=bool), np.eye(70, dtype=bool)[::-1]]),
    "snake": _snake(99),
    "any byte": _noise(0.5, 1, 20, 200) * _random.integers(1, 256, (20, 200), np.uint8),
    **{f"width {w}": _noise(0.55, 3, 12, w) for w in (7, 8, 9, 31, 32, 33, 63, 64, 65, 129)},
    **{f"density {d}": _noise(d, 1, 190, 210) for d in (0.1, 0.41, 0.59, 0.9)},
}
