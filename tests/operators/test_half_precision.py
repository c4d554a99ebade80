"""Every float16 and bfloat16 value, and the float32 values on and around each tie between two."""

import math

import pytest
import single_call
import torch

pytestmark = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])


def every_value(dtype):
    return torch.arange(-(2**15), 2**15).short().view(dtype)


def assert_converts_exactly(values, dtype):
    expected = values.to(dtype)
    (result,) = single_call.run("aten::_to_copy.out", (values, False, None), expected, seed=None)
    torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(result.signbit()[~values.isnan()], values.signbit()[~values.isnan()])


def test_widening(dtype):
    assert_converts_exactly(every_value(dtype), torch.float32)


def test_rounding(dtype):
    values = every_value(dtype).float()
    halves = values / 2
    ties = torch.cat([halves[:-1] + halves[1:], torch.tensor([65520.0, -65520.0])])
    neighbours = [ties.nextafter(torch.tensor(end)) for end in (-math.inf, math.inf)]
    extremes = torch.tensor([1, -1, 0x7F7FFFFF, 0x7F800001, 0x7FFFFFFF]).int().view(torch.float32)
    assert_converts_exactly(torch.cat([values, ties, *neighbours, extremes]), dtype)
