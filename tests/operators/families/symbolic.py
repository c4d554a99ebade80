"""Arithmetic on sizes and other numbers gives Python's answers."""

import itertools
import math
import operator

import torch
from samples import Samples, tensor

INTS = [0, 1, -1, 2, 7, -7, 2**53 + 1, 2**63 - 1, -(2**63) + 1]
NUMBERS = [*INTS, True, False, 0.0, 0.1, 0.5, 1.5, 2.5, -2.5, 2.0**53, 1e300, math.inf, math.nan]


def python(function, count, numbers=NUMBERS, refused=()):
    def reference(*arguments):
        try:
            return function(*arguments)
        except (ArithmeticError, ValueError) as error:
            raise RuntimeError from error

    def made(random, dtype):
        calls = list(itertools.product(numbers, repeat=count))
        return random.sample(calls, min(len(calls), 12))

    return Samples(made=made, reference=reference, refused=refused)


def extreme(function):
    """As torch.sym_max and sym_min, it gives a float if either number is one."""
    return python(lambda a, b: type(a + b)(function(a, b)), 2)


def shapes(random, dtype):
    return [tensor(shape, dtype) for shape in [(3,), (2, 0, 4), (2, 3, 4)]]


BY_ZERO = (((7, 0), 0, "cannot divide 7 by zero"), ((7.5, 0.0), 0.0, "cannot divide 7.5 by zero"))
TOO_LARGE = "does not fit in 64 bits"
NO_INT = (((math.nan,), 0, TOO_LARGE), ((1e19,), 0, TOO_LARGE))

PRIMITIVES = {
    **{
        f"{name}.Scalar": python(getattr(operator, name), 2)
        for name in ("add", "sub", "eq", "lt", "le", "gt", "ge")
    },
    "ceil.Scalar": python(math.ceil, 1, refused=NO_INT),
    "floordiv.Scalar": python(operator.floordiv, 2, refused=BY_ZERO),
    "floordiv.int": python(operator.floordiv, 2, INTS, (((-(2**63), -1), 0, TOO_LARGE),)),
    "mod.Scalar": python(operator.mod, 2, refused=BY_ZERO),
    "mod.int": python(operator.mod, 2, INTS),
    "mul.Scalar": python(operator.mul, 2, refused=(((2**32, 2**31), 0, TOO_LARGE),)),
    "neg.Scalar": python(operator.neg, 1),
    "round.Scalar": python(round, 1, refused=NO_INT),
    "sym_float.Scalar": python(float, 1),
    "sym_int.Scalar": python(int, 1, refused=NO_INT),
    "sym_ite.Scalar": python(
        lambda condition, a, b: a if condition else b, 3, [True, False, 3, 0.5]
    ),
    "sym_max.Scalar": extreme(max),
    "sym_min.Scalar": extreme(min),
    "sym_not.Scalar": python(operator.not_, 1),
    "truediv.Scalar": python(operator.truediv, 2, refused=BY_ZERO),
    "trunc.Scalar": python(math.trunc, 1, refused=NO_INT),
}

SAMPLES = {
    **{f"executorch_prim::{name}": spec for name, spec in PRIMITIVES.items()},
    "aten::_local_scalar_dense": Samples(
        made=lambda random, dtype: [(tensor(shape, dtype),) for shape in [(), (1, 1)]]
    ),
    "aten::sym_numel": Samples(
        made=lambda random, dtype: [(x,) for x in shapes(random, dtype)], reference=torch.numel
    ),
    "aten::sym_size.int": Samples(
        made=lambda random, dtype: [(x, random.choice([0, -1])) for x in shapes(random, dtype)],
        reference=torch.Tensor.size,
    ),
}
