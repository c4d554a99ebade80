"""Element-wise operators: mixed dtypes, numbers as operands, extreme integers, and large sizes."""

import math

import torch
from samples import DTYPES, Samples, tensor

NUMBERS = [True, 0, 1, 2, 3, -1, -3, 100, 0.5, -0.5, 0.1, 2.0, -2.5, 7.3]


def pairs(*tails):
    """Two tensors, and then one of `tails`."""

    def made(random, dtype):
        tail = random.choice(tails or [()])
        yield tensor((4, 1, 5), dtype), tensor((3, 5), random.choice(DTYPES)), *tail
        yield tensor((9,), dtype), tensor((), random.choice(DTYPES)), *tail
        yield tensor((2, 7), dtype), tensor((2, 7), dtype, 1, 9), *tail
        if dtype in (torch.float32, torch.int16):
            yield tensor((7, 2340), dtype), tensor((7, 1), dtype, 1, 9), *tail
        if dtype in (torch.int8, torch.int32, torch.int64):
            limits = torch.iinfo(dtype)
            edges = [limits.min + 1, -1, 1, limits.bits - 1, limits.bits, limits.max]
            edges = torch.tensor(edges, dtype=dtype)
            yield edges[:, None], edges, *tail

    return made


def with_number(*tails):
    def made(random, dtype):
        for number in random.sample(NUMBERS, 3):
            yield tensor((3, 6), dtype), number, *random.choice(tails or [()])

    return made


def bounds(random, dtype):
    for low, high in [(-1, 5), (2, None), (None, -3), (4, 2), (0.5, 6.5), (math.nan, 3)]:
        yield tensor((3, 6), dtype), low, high


def tensor_bounds(random, dtype):
    low, high = tensor((4,), random.choice(DTYPES)), tensor((3, 1), dtype)
    for chosen in [(low, high), (low, None), (None, high)]:
        yield tensor((3, 4), dtype), *chosen


def masked_fills(random, dtype):
    for mask in [(3, 4), (4,), (), (2, 1, 4)]:
        yield tensor((3, 4), dtype), tensor(mask, torch.bool), random.choice([*NUMBERS, -math.inf])


def choices(random, dtype):
    yield tensor((3, 1), torch.bool), tensor((4,), dtype), tensor((3, 4), random.choice(DTYPES))


def alone(*tails):
    def made(random, dtype):
        for tail in tails or [()]:
            yield tensor((3, 6), dtype, -2, 2), *tail

    return made


def by_zero(divisor, *tail):
    sevens = torch.full((3,), 7)
    return (((sevens, divisor, *tail), sevens, "cannot divide 7 by zero"),)


ZEROS = torch.tensor([1, 0, 1])
ALPHAS = [(1,), (2,), (-3,), (0.5,), (True,)]
MODES = [(None,), ("trunc",), ("floor",)]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]
SHIFTS = ["bitwise_left_shift", "bitwise_right_shift"]
INFIXES = ["__lshift__", "__rshift__"]
ON_TENSORS = ["atan2", "div", "maximum", "minimum", "mul"]
ON_TENSORS += ["logical_and", "logical_or", "logical_xor"]

SAMPLES = {
    **{f"aten::{name}.out": Samples(made=pairs()) for name in ON_TENSORS},
    **{
        f"aten::{n}.Tensor_out": Samples(made=pairs())
        for n in COMPARISONS + BITWISE + SHIFTS + INFIXES
    },
    **{
        f"aten::{name}.Scalar_out": Samples(made=with_number())
        for name in [*COMPARISONS, *BITWISE, *INFIXES, "mul", "div"]
    },
    **{f"aten::{name}.Tensor_Scalar_out": Samples(made=with_number()) for name in [*SHIFTS, "pow"]},
    **{f"aten::{name}.out": Samples(made=pairs(*ALPHAS)) for name in ("add", "sub")},
    **{f"aten::{n}.Scalar_out": Samples(made=with_number(*ALPHAS)) for n in ("add", "sub", "rsub")},
    **{
        f"aten::{name}.{overload}": Samples(made=made, refused=by_zero(zero))
        for name in ("fmod", "remainder")
        for overload, made, zero in [
            ("Tensor_out", pairs(), ZEROS),
            ("Scalar_out", with_number(), 0),
        ]
    },
    "aten::_conj_physical.out": Samples(made=alone()),
    "aten::clamp.Tensor_out": Samples(made=tensor_bounds),
    "aten::clamp.out": Samples(made=bounds),
    "aten::div.Scalar_mode_out": Samples(made=with_number(*MODES), refused=by_zero(0, "floor")),
    "aten::div.out_mode": Samples(made=pairs(*MODES), refused=by_zero(ZEROS, "trunc")),
    "aten::elu.out": Samples(made=alone((1, 1, 1), (1.7, 1.05, 0.5), (2, 1, -1))),
    "aten::floor_divide.out": Samples(made=pairs(), refused=by_zero(ZEROS)),
    "aten::glu.out": Samples(made=alone((1,), (-1,))),
    "aten::hardtanh.out": Samples(made=alone((-1, 1), (0, 6), (0.5, 1.5))),
    "aten::logit.out": Samples(made=alone((None,), (1e-3,), (0.3,), (-1.0,))),
    "aten::masked_fill.Scalar_out": Samples(made=masked_fills),
    "aten::pow.Scalar_out": Samples(
        made=lambda random, dtype: (pair[::-1] for pair in with_number()(random, dtype))
    ),
    "aten::pow.Tensor_Tensor_out": Samples(made=pairs()),
    "aten::round.decimals_out": Samples(made=alone((0,), (2,), (-1,))),
    "aten::where.self_out": Samples(made=choices),
}
