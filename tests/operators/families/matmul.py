import torch
from samples import Samples, tensor


def _sizes(random, dtype):
    if dtype == torch.bool:  # Eager takes these only where there is nothing to compute.
        return
    yield [random.randint(0, 9) for _ in range(3)]
    yield random.randint(10, 40), random.randint(2, 9), random.randint(250, 300)


def _terms(dtype, *shapes):
    return [tensor(shape, dtype, -2, 2) for shape in shapes]


def _mm(random, dtype):
    for m, k, n in _sizes(random, dtype):
        yield tuple(_terms(dtype, [m, k], [k, n]))


def _bmm(random, dtype):
    for m, k, n in _sizes(random, dtype):
        batch = random.randint(1, 3)
        yield tuple(_terms(dtype, [batch, m, k], [batch, k, n]))


def _addmm(random, dtype):
    for m, k, n in _sizes(random, dtype):
        addend = random.choice([[n], [m, 1], [m, n], []])
        yield *_terms(dtype, addend, [m, k], [k, n]), *random.choice([(1, 1), (0, 2), (3, 2)])


def _linear(random, dtype):
    for m, k, n in _sizes(random, dtype):
        for rows in ([], [m], [2, m], [1, 3, 2]):
            bias = tensor(random.choice([[n], [n], [1], []]), dtype)
            yield *_terms(dtype, [*rows, k], [n, k]), random.choice([bias, bias, None])
    yield *_terms(dtype, [2, 3, 4], [4]), None
    yield tuple(_terms(dtype, [3, 4], [5, 4], [3, 5]))


def _bilinear(random, dtype):
    for rows, outputs, left, right in [(3, 2, 4, 5), (0, 2, 3, 3), (1, 1, 1, 1), (60, 70, 40, 3)]:
        if (
            dtype.itemsize > 2 or left < 2
        ):  # Eager rounds a half-precision product between the two sums.
            terms = _terms(dtype, [rows, left], [outputs, left, right], [rows, right])
            yield *terms, [1, 3], [0], [1, 2], [2, 3], 1


SAMPLES = {
    "aten::_trilinear.out": Samples(made=_bilinear),
    "aten::addmm.out": Samples(made=_addmm),
    "aten::bmm.out": Samples(made=_bmm),
    "aten::linear.out": Samples(made=_linear),
    "aten::mm.out": Samples(made=_mm),
}
