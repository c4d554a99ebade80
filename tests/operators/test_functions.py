"""The vector forms of mathematical functions, against float64 over their whole range."""

import math

import pytest
import torch
from emulated import execute
from tracer import Tracer, operators_called, trace

SPECIAL = [
    0.0,
    1.0,
    0.5,
    2.0,
    1 - 2**-24,
    1 + 2**-23,
    1e-45,
    3.4e38,
    88.7,
    39001.0,
    math.inf,
    math.nan,
]


def numbers(dtype=torch.float32):
    """Of every size and both signs, with each special one in a vector of ordinary ones."""
    torch.manual_seed(0)
    sizes = torch.cat([10 ** torch.linspace(-44, 38, 700), torch.rand(900), 30 * torch.rand(900)])
    sizes = torch.cat([sizes, 1 - 2 ** -torch.arange(25.0), torch.tensor(SPECIAL)])
    both = torch.cat([sizes, -sizes, sizes[:3]])
    return both[torch.randperm(len(both))].to(dtype)


def call_once(name, *arguments):
    inputs = [x for x in arguments if isinstance(x, torch.Tensor)]
    file, expected = trace(lambda call, *_: call(name, *arguments), *inputs)
    return execute(file, inputs)[0], expected


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_within_units(actual, exact, units):
    info = torch.finfo(actual.dtype)
    rounded = exact.to(actual.dtype)
    torch.testing.assert_close(
        actual, rounded, rtol=units * info.eps, atol=info.tiny * info.eps, equal_nan=True
    )
    assert torch.equal(actual.signbit()[exact == 0], exact.signbit()[exact == 0])


NAMES = (
    "log log1p log2 log10 expm1 sin cos tan asin acos atan sinh cosh asinh acosh atanh erfc erfinv"
)


@pytest.mark.parametrize("name", [*NAMES.split(), "exp2"])
def test_float32_is_within_a_unit_or_two_of_the_last_place(name):
    x = numbers()
    actual, _ = call_once(f"{name}.out", x)
    assert_within_units(actual, getattr(torch, name)(x.double()), 2 if name == "exp2" else 1)


def test_whole_powers_of_two_and_their_logarithms_are_exact():
    x = torch.arange(-149.0, 128)
    powers = torch.tensor([2.0**n for n in x.tolist()])
    assert_same(call_once("exp2.out", x)[0], powers)
    assert_same(call_once("log2.out", powers)[0], x)


@pytest.mark.parametrize("name", ["exp", "tanh", "sigmoid", "erf"])
def test_float64_keeps_its_digits(name):
    x = torch.cat([numbers(torch.float64), torch.linspace(-760, 760, 999, dtype=torch.float64)])
    assert_within_units(*call_once(f"{name}.out", x), 8)


@pytest.mark.parametrize("approximation", ["none", "tanh"])
def test_gelu_in_float64(approximation):
    actual, expected = call_once("gelu.out", numbers(torch.float64), approximation)
    torch.testing.assert_close(actual, expected, rtol=1e-14, atol=1e-15, equal_nan=True)


def pairs(x, special):
    special = torch.tensor(special, dtype=x.dtype)
    grid = torch.cartesian_prod(*[torch.cat([special, -special])] * 2)
    return torch.cat([x, grid[:, 0]]), torch.cat([x.roll(1), grid[:, 1]])


@pytest.mark.parametrize("name", ["atan2", "hypot"])
def test_functions_of_two(name):
    a, b = pairs(numbers(), SPECIAL)
    assert_within_units(call_once(f"{name}.out", a, b)[0], getattr(torch, name)(a.double(), b), 1)


def test_remainders_of_floats_are_exact():
    a, b = pairs(numbers(), SPECIAL)
    steps = torch.rand(500) * 3
    near_multiples = steps * torch.randint(2**29, (500,)) / 2 ** torch.randint(24, (500,))
    a, b = torch.cat([a, near_multiples]), torch.cat([b, steps])
    exact = a.double().fmod(b.double())
    assert_within_units(call_once("fmod.Tensor_out", a, b)[0], exact, 0)
    assert_same(call_once("remainder.Tensor_out", a, b)[0], (a.double() % b.double()).float())
    assert_same(call_once("div.out_mode", a, b, "floor")[0], a.div(b, rounding_mode="floor"))


@pytest.mark.parametrize("bits", [8, 51, 52, 53, 62])
def test_integers_divide_exactly(bits):
    torch.manual_seed(0)
    b = torch.randint(1, 2**bits, (600,)) >> torch.randint(bits, (600,)) | 1
    a = torch.randint(2**bits, (600,)) // b * b + torch.randint(-1, 2, (600,))
    a, b = a * torch.tensor([1, -1] * 300), b * torch.tensor([1, 1, -1, -1] * 150)
    for name, *tail in [("div.out_mode", "floor"), ("div.out_mode", "trunc")]:
        assert_same(*call_once(name, a, b, *tail))
    for name in ("fmod.Tensor_out", "remainder.Tensor_out"):
        assert_same(*call_once(name, a, b))


CHAINS = {
    **{
        n: lambda call, x, y, n=n: call(f"{n}.out", x)
        for n in ("floor", "ceil", "round", "trunc", "sign")
    },
    **{n: lambda call, x, y, n=n: call("pow.Tensor_Scalar_out", x, n) for n in (0.5, -0.5, -1)},
    "clamp": lambda call, x, y: call("clamp.Tensor_out", x, call("neg.out", y), y),
    "at most": lambda call, x, y: call("clamp.Tensor_out", x, None, y),
    "nan": lambda call, x, y: call("where.self_out", call("isnan.out", x), y, x),
    "equal": lambda call, x, y: call("where.self_out", call("eq.Scalar_out", x, 1), y, x),
    "unequal": lambda call, x, y: call("where.self_out", call("ne.Tensor_out", x, x), y, x),
}


@pytest.mark.parametrize("name", CHAINS)
def test_these_join_a_chain_and_keep_their_results(name):
    x, y = pairs(torch.cat([numbers(), torch.arange(-9, 9, 0.5)]), SPECIAL)
    call = Tracer([x, y])
    expected = call("neg.out", CHAINS[name](call, x, y))
    file = call.finish()
    assert operators_called(file, [x, y]) == ["elementwise"]
    torch.testing.assert_close(
        execute(file, [x, y])[0], expected, rtol=2e-7, atol=0, equal_nan=True
    )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.bool])
def test_bytes_are_widened_in_a_chain(dtype):
    bits = torch.arange(300).to(torch.uint8)
    x, widened = bits.view(dtype), (bits != 0 if dtype == torch.bool else bits.view(dtype)).float()
    call = Tracer([x])
    call("div.Scalar_out", call.write("aten::_to_copy.out", (x, False, None), widened), 4)
    file = call.finish()
    assert operators_called(file, [x]) == ["elementwise"]
    assert_same(execute(file, [x])[0], widened / 4)


@pytest.mark.parametrize("name", ["floor", "ceil", "round", "trunc"])
def test_rounding_in_a_chain_keeps_the_sign_of_zero(name):
    x = torch.tensor([-0.0, 0.0, -0.3, 0.3, -0.5] * 20)
    file, expected = trace(lambda call, x: call("reciprocal.out", call(f"{name}.out", x)), x)
    assert_same(execute(file, [x])[0], expected)


def test_a_half_precision_product_is_rounded_before_its_floor():
    x, weight = torch.tensor([[3, -0.005]] * 4).bfloat16(), torch.ones(2, 16).bfloat16()
    file, expected = trace(lambda call, x: call("floor.out", call("mm.out", x, weight)), x)
    assert expected.unique().tolist() == [3]
    assert_same(execute(file, [x])[0], expected)
