import torch
from samples import Samples, tensor

# Every radix, and primes that need the chirp.
_SHAPES = [[n] for n in (1, 2, 17, 64, 77, 390, 1009)] + [[30, 400], [3, 19, 6], [4, 2, 5, 34]]


def _transforms(random):
    for shape in _SHAPES * 2:
        yield shape, random.sample(range(len(shape)), random.randint(1, len(shape)))


def _real_to_complex(random, dtype):
    for shape, axes in _transforms(random) if dtype in (torch.float32, torch.float64) else []:
        yield tensor(shape, dtype, -1, 1), axes, random.randrange(3), random.random() < 0.7


def _complex_to_real(random, dtype):
    for shape, axes in _transforms(random) if dtype.is_complex else []:
        half = [size // 2 + 1 if axis == axes[-1] else size for axis, size in enumerate(shape)]
        yield tensor(half, dtype, -1, 1), axes, random.randrange(3), shape[axes[-1]]


def _complex_to_complex(random, dtype):
    for shape, axes in _transforms(random) if dtype.is_complex else []:
        yield tensor(shape, dtype, -1, 1), axes, random.randrange(3), random.random() < 0.5


SAMPLES = {
    "aten::_conj_copy.out": Samples(
        made=lambda random, dtype: [(tensor((3, 4), dtype),)] * dtype.is_complex,
        reference=torch.conj_physical,
    ),
    "aten::_fft_c2c.out": Samples(("fft", "ifft", "fftn", "ifftn"), _complex_to_complex),
    "aten::_fft_c2r.out": Samples(("irfft", "irfftn", "hfft", "hfftn"), _complex_to_real),
    # Which results an infinity turns into NaN depends on the order of the butterflies.
    "aten::_fft_r2c.out": Samples(
        ("rfft", "rfftn", "fft", "fftn", "ihfft", "stft"), _real_to_complex, finite=True
    ),
}
