"""cummin and cummax: ties, several NaNs in a line, and each axis."""

import math

import torch
from samples import Samples, tensor


def _lines(random, dtype):
    for shape in ([], [0, 3], [3, 4, 5], [70, 230]) if not dtype.is_complex else ():
        with_ties = tensor(shape, torch.int8, 0, 5).to(dtype)
        yield with_ties, random.randrange(-len(shape), len(shape)) if shape else 0
    if dtype.is_floating_point:
        yield torch.tensor([1, math.inf, -0.0, 0, math.nan, -5, math.nan, 7], dtype=dtype), 0


SAMPLES = {
    "aten::cummax.out": Samples(made=_lines),
    "aten::cummin.out": Samples(made=_lines),
}
