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


def _bilinear(random, dtype):
    is_defined = dtype.is_floating_point or dtype == torch.uint8
    for image, sizes, factors in _resizes(random, dtype) if is_defined else []:
        yield image, sizes, random.random() < 0.4, factors


def _antialiased(random, dtype):
    for image, sizes, aligned, factors in _bilinear(random, dtype):
        sizes = sizes or [int(image.shape[2 + axis] * factors[axis]) for axis in range(2)]
        if sizes[1] > 1:  # Eager gives every line of a result one pixel wide the same weights.
            yield image, sizes, aligned, *(factors or [None, None])


def _grid(random, dtype):
    for interpolation in range(3) if dtype.is_floating_point else []:
        for border in range(3):
            shape = [2, random.choice([1, 3, 17]), random.randint(1, 7), random.randint(1, 7)]
            points = tensor([2, random.choice([0, 3, 3, 40]), 9, 2], dtype, -3, 3)
            yield tensor(shape, dtype), points, interpolation, border, random.random() < 0.5


SAMPLES = {
    "aten::_upsample_bilinear2d_aa.out": Samples(made=_antialiased),
    "aten::grid_sampler_2d.out": Samples(("grid_sample",), _grid),
    "aten::upsample_bilinear2d.vec_out": Samples(made=_bilinear),
    "aten::upsample_nearest2d.vec_out": Samples(made=_resizes),
}
