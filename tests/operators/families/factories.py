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


def likes(*tail):
    return lambda random, dtype: ((tensor(shape, dtype), *tail) for shape in ([], MANY))


def integers(low, high):
    def to_uniform(values):
        assert (values.double() % 1 == 0).all()
        return (reals(values) - low + torch.rand(values.numel())) / (high - low)

    return check_random(to_uniform)


def check_permutation(arguments, outputs, expected):
    assert torch.equal(outputs[0].sort().values, expected[0].sort().values)
    assert_uniform(outputs[0].double() / max(arguments[0], 1))


def draws(random, dtype):
    weights = torch.tensor([0, 4, 1, 0, 3, 0]).to(dtype)
    yield from [(weights, 4000, True, None), (weights, 3, False, None)]
    yield from ((weights.repeat(2000, 1), count, False, None) for count in (1, 2))


def check_draws(arguments, outputs, expected):
    (weights, count, replaces, _), (drawn,) = arguments, outputs
    assert (drawn.shape, drawn.dtype) == (expected[0].shape, expected[0].dtype)
    assert set(drawn.flatten().tolist()) == {1, 2, 4}
    assert replaces or (drawn.sort().values.diff() > 0).all()
    # A second draw is among what the first has left.
    chances = [[4 / 8, 1 / 8, 3 / 8], [13 / 35, 1 / 5, 3 / 7]][weights.dim() == count == 2]
    last = drawn[:, -1] if weights.dim() == 2 else drawn
    if len(last) > 1000:
        assert (last.bincount()[[1, 2, 4]] / len(last) - torch.tensor(chances)).abs().max() < 0.08


def own_calls(made, **others):
    """For an operator whose OpInfo has other arguments than its check is for."""
    return Samples(made=made, has_opinfo=False, **others)


def spreads(has_means, has_deviations):
    def made(random, dtype):
        mean = tensor(MANY[:1], dtype, -2, 2) if has_means else 0.5
        deviation = tensor(MANY, dtype, 1, 3) if has_deviations else 2.0
        if not dtype.is_complex:
            yield (mean if has_deviations else tensor(MANY, dtype, -2, 2)), deviation, None

    def check(arguments, outputs, expected):
        mean, deviation, _ = arguments
        check_random(lambda x: normal_quantiles((x.double() - mean) / deviation))(
            arguments, outputs, expected
        )

    return own_calls(made, check=check, finite=True)


def triangles(random, dtype):
    if dtype in (torch.int32, torch.int64):
        for _ in range(40):
            yield Typed((random.randint(0, 7), random.randint(0, 7), random.randint(-9, 9)), dtype)


def listed(*tails):
    def made(random, dtype):
        if dtype in (torch.float32, torch.float64):
            yield from (Typed((n, *tail), dtype) for n in (1, 2, 7, 400) for tail in tails)

    return own_calls(made)


RANDOM = shaped(shapes=[*SHAPES[:2], MANY])

SAMPLES = {
    "aten::fft_fftfreq.out": listed((1.0,), (0.3,)),
    "aten::fft_rfftfreq.out": listed((1.0,), (0.3,)),
    "aten::hamming_window.out": listed(()),
    "aten::hamming_window.periodic_out": listed((True,), (False,)),
    "aten::hamming_window.periodic_alpha_out": listed((True, 0.5), (False, 0.7)),
    "aten::hamming_window.periodic_alpha_beta_out": listed((True, 0.5, 0.5), (False, 0.7, 0.2)),
    "aten::normal.Tensor_Tensor_out": spreads(True, True),
    "aten::normal.Tensor_float_out": spreads(True, False),
    "aten::normal.float_Tensor_out": spreads(False, True),
    "aten::tril_indices.out": own_calls(triangles),
    "aten::triu_indices.out": own_calls(triangles),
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
    "aten::rand_like.out": own_calls(likes(None), check=check_random(below_one)),
    "aten::randn_like.out": own_calls(likes(None), check=check_random(normal_quantiles)),
    "aten::uniform.out": own_calls(
        likes(-2.0, 6.0, None), check=check_random(lambda x: (reals(x) + 2) / 8)
    ),
    "aten::exponential.out": own_calls(
        likes(2.0, None), check=check_random(lambda x: (-2 * reals(x)).exp())
    ),
    "aten::randint.out": own_calls(
        lambda random, dtype: [Typed((7, MANY), dtype)], check=integers(0, 7)
    ),
    "aten::randint.low_out": own_calls(
        lambda random, dtype: [Typed((3, 9, MANY), dtype)], check=integers(3, 9)
    ),
    "aten::randint_like.out": own_calls(likes(5, None), check=integers(0, 5)),
    "aten::randperm.out": Samples(
        made=lambda random, dtype: (Typed((count,), dtype) for count in (0, 1, 100, 2000)),
        check=check_permutation,
    ),
    "aten::multinomial.out": own_calls(
        draws,
        check=check_draws,
        refused=(
            ((torch.tensor([1.0, -1]), 1, False, None), torch.tensor([0]), "a probability is -1"),
            ((torch.zeros(2), 1, True, None), torch.tensor([0]), "add up to 0"),
        ),
    ),
    "aten::empty_strided.out": own_calls(shaped([1, 2], shapes=[[2, 3]]), reference=zeros),
    "aten::randn.out": Samples(made=RANDOM, check=check_random(normal_quantiles)),
    "dim_order_ops::_empty_dim_order.out": Samples(made=shaped(None), reference=zeros),
}
