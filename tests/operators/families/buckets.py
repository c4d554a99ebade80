"""bucketize: ties, mixed dtypes, and boundaries that are empty or out of order."""

import math

import torch
from samples import Samples, tensor

_REAL = [torch.uint8, torch.int8, torch.int64, torch.float16, torch.bfloat16, torch.float64]


def _boundaries(random, dtype):
    count = random.choice([0, 1, 4, 33])
    boundaries = tensor([count], torch.int16)
    return (boundaries.sort().values if random.random() < 0.8 else boundaries).to(dtype)


def _flags(random):
    return random.random() < 0.5, random.random() < 0.5


def _tensors(random, dtype):
    for shape in ([], [0, 2], [3, 4, 5], [9000]) if not dtype.is_complex else ():
        for elements in (tensor(shape, dtype), tensor(shape, torch.int16).to(dtype)):
            other = random.choice([dtype, random.choice(_REAL)])
            yield elements, _boundaries(random, other), *_flags(random)
    # 2049 is 2048 in float16.
    yield torch.tensor([2047, 2049]), torch.tensor([2048]).to(dtype), *_flags(random)


def _numbers(random, dtype):
    for number in (True, -3, 2, 2.0, 0.1, 2049, math.nan, math.inf):
        yield number, _boundaries(random, dtype), *_flags(random)
    yield 0.1, torch.tensor([0.1], dtype=torch.float64).to(dtype), *_flags(random)


SAMPLES = {
    "aten::bucketize.Scalar_out": Samples(made=_numbers),
    "aten::bucketize.Tensor_out": Samples(
        made=_tensors,
        refused=(
            (
                (torch.ones(2), torch.ones(2, 2), False, False),
                torch.ones(2, dtype=torch.int64),
                "the boundaries",
            ),
        ),
    ),
}
