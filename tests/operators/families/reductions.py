"""Reductions: every dtype, ties, empty axes, and rows long enough to be cut into parts."""

import torch
from samples import Samples, tensor

LONG = (2, 70001)


def inputs(dtype, low=-9, high=9):
    yield tensor((3, 4, 5), dtype, low, high)
    if dtype in (torch.float32, torch.int32):
        yield from (tensor(shape, dtype, low, high) for shape in [LONG, (60, 300), (0, 3), (3, 0)])


def reducing(*tails):
    """Each of `tails` is the arguments after the tensor."""

    def made(random, dtype):
        return ((x, *random.choice(tails)) for x in inputs(dtype) for _ in tails[:2])

    return Samples(made=made, large=True)


def products(*tails):
    def made(random, dtype):
        yield tensor((2, 3), dtype, -3, 3), *random.choice(tails)
        yield (tensor(LONG, torch.bool).int() * 2 - 1).to(dtype), *tails[0]

    return Samples(made=made, large=True)


def variances(random, dtype):
    for x in inputs(dtype, 1000, 1010) if dtype in (torch.float32, torch.float64) else ():
        yield x, random.choice([None, [1], [0, 1]]), random.choice([None, 0, 1.5, 99]), False


def variance_and_mean(x, axes, correction, keep):
    """Eager's own mean beside an infinity is that or NaN, depending on where it lies."""
    return torch.var(x, axes, correction=correction, keepdim=keep), torch.mean(x, axes, keep)


def top(random, dtype):
    for shape, k in [((3, 40), 7), ((2, 700), 5), ((5, 9), 9), ((4, 3), 0), ((40, 300), 20)]:
        yield tensor(shape, dtype), k, -1, random.random() < 0.5, random.random() < 0.5
    yield tensor((6, 2, 3), dtype), 2, 0, True, True


ONE_AXIS = [(1, False), (-1, True), (0, False)]
AXES = [([1], False), ([], True), ([0, -1], True), ([0], False)]

SAMPLES = {
    "aten::amax.out": reducing(*AXES),
    "aten::amin.out": reducing(*AXES),
    "aten::any.all_out": reducing(()),
    "aten::any.dims_out": reducing(*AXES, (None, False)),
    "aten::any.out": reducing(*ONE_AXIS),
    "aten::argmax.out": reducing((1, False), (None, False), (None, True)),
    "aten::argmin.out": reducing((1, False), (None, False), (None, True)),
    "aten::cumsum.out": reducing((0, None), (1, None), (-1, torch.float64)),
    "aten::max.dim_max": reducing((1, False), (-1, True)),
    "aten::max.unary_out": reducing(()),
    "aten::mean.dtype_out": reducing((None,), (torch.float64,)),
    "aten::mean.out": reducing(*[(*tail, None) for tail in AXES]),
    "aten::min.dim_min": reducing((1, False), (-1, True)),
    "aten::min.unary_out": reducing(()),
    "aten::prod.int_out": products((1, False, None), (0, True, torch.bool), (0, True, torch.int8)),
    "aten::prod.out": products((None,), (torch.float64,)),
    "aten::sum.IntList_out": reducing(
        *[(*tail, dtype) for tail in AXES for dtype in (None, torch.int16, torch.bool)]
    ),
    "aten::topk.values": Samples(made=top),
    "aten::var.correction_out": Samples(made=variances, large=True),
    "aten::var.out": reducing(([1], True, False), (None, False, True)),
    "aten::var_mean.correction_out": Samples(
        made=variances, reference=variance_and_mean, large=True
    ),
}
