from functools import partial

import torch
from samples import Samples, tensor

_FACTORS = [0.3, 0.5, 0.75, 1.0, 1.05, 1.7, 2.0, 2.1, 3.0]


def _resizes(random, dtype):
    """Yields (image, sizes, factors), with one of the last two None."""
    high = 255 if dtype == torch.uint8 else 9
    for batch, channels, largest in ((2, 3, 9), (1, 1, 9), (0, 2, 4), (2, 9, 9), (1, 2, 44)):
        sizes = [random.randint(max(largest - 8, 1), largest) for _ in range(2)]
        image = tensor([batch, channels, *sizes], dtype, high=high)
        yield image, [random.choice([size, random.randint(1, 2 * size)]) for size in sizes], None
        yield image, None, random.choices(_FACTORS, k=2)


def _bilinear(random, dtype, antialiased=False):
    is_defined = dtype.is_floating_point or dtype == torch.uint8
    for image, sizes, factors in _resizes(random, dtype) if is_defined else []:
        result = sizes or [int(image.shape[2 + axis] * factors[axis]) for axis in range(2)]
        aligned = random.random() < 0.4
        if result[1] == 1 and (antialiased or dtype == torch.uint8):
            continue  # Eager's kernel for these gives every line the weights of the first.
        if antialiased:
            yield image, result, aligned, *(factors or [None, None])
        else:
            yield image, sizes, aligned, factors


def _eager_bilinear(image, *arguments):
    """For some sizes eager rounds a weight to 0 in half precision, which makes NaN of infinity."""
    widens = image.dtype.itemsize == 2 and image.isinf().any()
    source = image.float() if widens else image
    return torch.ops.aten.upsample_bilinear2d.vec(source, *arguments).to(image.dtype)


def _grid(random, dtype):
    for interpolation in range(3) if dtype.is_floating_point else []:
        for border in range(3):
            shape = [2, random.choice([1, 3, 17]), random.randint(1, 7), random.randint(1, 7)]
            points = tensor([2, random.choice([0, 3, 3, 40]), 9, 2], dtype, -3, 3)
            yield tensor(shape, dtype), points, interpolation, border, random.random() < 0.5


SAMPLES = {
    "aten::_upsample_bicubic2d_aa.out": Samples(
        made=partial(_bilinear, antialiased=True), large=True
    ),
    "aten::_upsample_bilinear2d_aa.out": Samples(
        made=partial(_bilinear, antialiased=True), large=True
    ),
    "aten::grid_sampler_2d.out": Samples(("grid_sample",), _grid, large=True),
    "aten::upsample_bilinear2d.vec_out": Samples(
        made=_bilinear, reference=_eager_bilinear, large=True
    ),
    "aten::upsample_nearest2d.vec_out": Samples(made=_resizes, large=True),
}
