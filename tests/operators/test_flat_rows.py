"""Norms and variances are exact on equal elements, and accurate on nearly equal ones."""

import math

import pytest
import torch
from emulated import execute
from tracer import Tracer

DTYPES = pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16], ids=str
)
LENGTHS = [3, 7, 100, 768, 4099]


def flat_rows(dtype, length):
    largest = torch.finfo(dtype).max
    levels = [0.1, 0.7, -3.3, 100.1, 1234.567, -9999, 1e-30, largest / 3, -largest]
    return torch.tensor(levels, dtype=torch.float64).to(dtype)[:, None].repeat(1, length)


def run(name, x, *arguments):
    call = Tracer([x])
    call(name, x, *arguments)
    return execute(call.finish(), [x])


# Each normalizes the rows of a matrix. It gives the result, and a scale and a bias that broadcast.
def layer_norm(x, epsilon):
    scale, bias = torch.rand(2, x.shape[1]).to(x.dtype) + 0.5
    return run("native_layer_norm.out", x, [x.shape[1]], scale, bias, epsilon)[0], scale, bias


def group_norm(x, epsilon):
    channels = next(count for count in (7, 3, 5, 1) if x.shape[1] % count == 0)
    images = x.view(len(x), channels, -1)
    scale, bias = torch.rand(2, channels).to(x.dtype) + 0.5
    result = run("native_group_norm.out", images, scale, bias, *images.shape, 1, epsilon)[0]
    return result.flatten(1), *(p.repeat_interleave(images.shape[2]) for p in (scale, bias))


def instance_norm(x, epsilon):
    scale, bias = torch.rand(2, len(x)).to(x.dtype) + 0.5
    name = "_native_batch_norm_legit.no_stats_out"
    return run(name, x[None], scale, bias, True, 0.1, epsilon)[0][0], scale[:, None], bias[:, None]


NORMS = pytest.mark.parametrize("norm", [layer_norm, group_norm, instance_norm])


@DTYPES
@NORMS
@pytest.mark.parametrize("epsilon", [1e-12, 1e-5])
def test_a_flat_row_gives_the_bias(norm, dtype, epsilon):
    torch.manual_seed(0)
    for length in LENGTHS:
        actual, _, bias = norm(flat_rows(dtype, length), epsilon)
        assert torch.equal(actual, bias.expand_as(actual))


@NORMS
@pytest.mark.parametrize("length", [7, 768, 300_000])
def test_a_small_deviation_from_a_large_mean_is_kept(norm, length):
    torch.manual_seed(0)
    x = torch.randn(3, length) * torch.tensor([[1e-3], [1e-1], [1]]) + 1234.567
    x[2, 0] = 1e6
    actual, scale, bias = norm(x, 1e-12)
    exact = torch.layer_norm(x.double(), [length], eps=1e-12) * scale + bias
    torch.testing.assert_close(actual.double(), exact, rtol=1e-5, atol=1e-5)


@DTYPES
@pytest.mark.parametrize("length", [*LENGTHS, 70_001])
def test_a_flat_row_has_no_variance(dtype, length):
    rows = flat_rows(dtype, length)
    for x, axis in ((rows, 1), (rows.T.contiguous(), 0), (rows[:1], 1)):
        variance, mean = run("var_mean.correction_out", x, [axis], 1, False)
        assert not variance.any()
        assert torch.equal(mean, x.select(axis, 0))


@pytest.mark.parametrize("length", LENGTHS)
def test_the_mean_of_equal_channels_is_exact(length):
    """Models write a norm over channels with this."""
    levels = torch.linspace(-math.pi, 1234.567, 45)
    assert torch.equal(run("mean.out", levels.repeat(length, 1), [0], False, None)[0], levels)
