"""The programs of tests/fixtures/signatures, and inputs whose sums and products are exact."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "fixtures" / "signatures"
RELEASES = ["0_3_0", "1_0_0", "1_5_1", "1_6_0"]

X, A, B = np.array([[2, 3], [5, 7], [11, 17]], np.float32)


def path(name, suffix=".pte"):
    return FOLDER / f"{name}{suffix}"
