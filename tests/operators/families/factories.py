"""Operators that make tensors. Random ones are checked by their distributions."""

import math

import torch
from samples import Samples, Typed, tensor

SHAPES = [[], [0, 2], [2, 3], [2, 3, 4, 5]]
MANY = [128, 128]


def shaped(*tail, shapes=SHAPES):
    return lambda random, dtype: (Typed((shape, *tail), dtype) for shape in shapes)


def zeros(shape, _, dtype=None):
    return torch.zeros(shape, dtype=dtype)


def ranges(random, dtype):
    for arguments in [(0, 9, 2), (9, 0, -4), (3, 3, 1), (0.5, 4.2, 0.3), (1, 5.5, 1), (2, 7, 1.5)]:
        if dtype != torch.int64 or int(arguments[2]) != 0:
            yield Typed(arguments, dtype)
    if dtype == torch.int64:
        yield from [(2**60, 2**60 + 5, 1), (0, 16384, 1)]


def reals(values):
    return (torch.view_as_real(values) if values.is_complex() else values).double().flatten()


def assert_uniform(values):
    """A test of Kolmogorov and Smirnov's, and one of neighbours, that chance fails once in 1e12."""
    count = len(values)
    assert ((values >= 0) & (values <= 1)).all()
    if count > 1000:
        assert (values.sort().values - torch.arange(count) / count).abs().max() < 4 / count**0.5
        assert ((values[1:] - 0.5) * (values[:-1] - 0.5)).mean().abs() * 12 < 8 / count**0.5


def check_random(to_uniform):
    def check(arguments, outputs, expected):
        assert (outputs[0].shape, outputs[0].dtype) == (expected[0].shape, expected[0].dtype)
        assert_uniform(to_uniform(outputs[0]))

    return check


def below_one(values):
    assert (reals(values) < 1).all()
    return reals(values)


def normal_quantiles(values):
    return torch.special.ndtr(reals(values) * (math.sqrt(2) if values.is_complex() else 1))


def dropouts(random, dtype):
    for shape in (MANY, [0, 2], []):
        yield tensor(shape, dtype), random.choice([0.1, 0.7]), random.choice([True, None])
    yield from ((tensor((3, 4), dtype), *tail) for tail in [(0.0, True), (1.0, True), (0.5, False)])


def check_dropout(arguments, outputs, expected):
    (x, probability, train), (output, mask) = arguments, outputs
    assert [(t.shape, t.dtype) for t in outputs] == [(t.shape, t.dtype) for t in expected]
    kept = 1 if train is False else 1 - probability
    scaled = x if train is False or x.numel() == 0 else x * mask * (1 / kept if kept else 0)
    torch.testing.assert_close(output, scaled, equal_nan=True)
    if x.numel() > 1000 or (x.numel() and kept in (0, 1)):
        assert abs(mask.double().mean() - kept) <= 8 * math.sqrt(kept * (1 - kept) / x.numel())


RANDOM = shaped(shapes=[*SHAPES[:2], MANY])

SAMPLES = {
    "aten::arange.out": Samples(
        made=lambda random, dtype: (Typed((end,), dtype) for end in (0, 7, 4.5))
    ),
    "aten::arange.start_out": Samples(made=ranges),
    "aten::empty.out": Samples(made=shaped(None), reference=zeros),
    "aten::fill.Tensor_out": Samples(
        made=lambda random, dtype: [(tensor((2, 3), dtype), tensor((), torch.int16, 0, 9))]
    ),
    "aten::native_dropout.out": Samples(made=dropouts, check=check_dropout),
    "aten::rand.out": Samples(made=RANDOM, check=check_random(below_one)),
    "aten::randn.out": Samples(made=RANDOM, check=check_random(normal_quantiles)),
    "dim_order_ops::_empty_dim_order.out": Samples(made=shaped(None), reference=zeros),
}
