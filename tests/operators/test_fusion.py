"""Layers whose weights are packed, and whose epilogues are fused, give eager PyTorch's answers."""

import itertools

import pytest
import torch
from tracer import assert_matches, trace

BATCH = 3
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)


def small(shape, dtype):
    """Integers whose sums here are exact in every dtype, whether or not a step is rounded."""
    return torch.randint(-1, 2, shape).to(dtype)


def convolution(axes, groups, transposed):
    def make(dtype):
        weight, bias = small([6, 6 // groups, *[3] * axes], dtype), small([6], dtype)
        geometry = [2], [1], [1], transposed, [int(transposed)], groups
        return lambda call, x: call("convolution.out", x, weight, bias, *geometry)

    name = f"{'transposed ' * transposed}{axes}d in {groups}"
    return pytest.param(make, [6, *[4] * axes], id=name)


def linear(dtype):
    weight, bias = small([19, 7], dtype), small([19], dtype)
    return lambda call, x: call("linear.out", x, weight, bias)


def product_then_bias(dtype):
    weight, bias = small([7, 19], dtype), small([19], dtype)
    return lambda call, x: call("add.out", call("mm.out", x, weight), bias, 1)


LAYERS = [
    pytest.param(linear, [5, 7], id="linear"),
    pytest.param(product_then_bias, [7], id="mm"),
    *itertools.starmap(convolution, itertools.product((1, 2, 3), (1, 2, 6), (False, True))),
]


@DTYPES
@pytest.mark.parametrize(("make", "shape"), LAYERS)
def test_a_residual_and_a_product_broadcast_at_run_time(make, shape, dtype):
    torch.manual_seed(0)
    layer = make(dtype)

    def function(call, x, residual):
        return call("hardtanh.out", call("add.out", layer(call, x), residual, 1), -2, 3)

    x = small([BATCH, *shape], dtype)
    residual = small(trace(layer, x)[1].shape, dtype)
    file, _ = trace(function, x, residual)
    for own, other in itertools.product((BATCH, 1), repeat=2):
        assert_matches(file, function, x[:own], residual[:other])


@DTYPES
@pytest.mark.parametrize("matrices", [1, BATCH])
def test_a_batched_product_by_an_expanded_constant(matrices, dtype):
    torch.manual_seed(0)
    weight, bias = small([matrices, 7, 19], dtype), small([19], dtype)

    def function(call, x):
        weights = call("expand_copy.out", weight, [BATCH, -1, 19], False)
        product = call("bmm.out", x, call("view_copy.out", weights, [BATCH, 7, 19]))
        return call("add.out", product, bias, 1)

    x = small([BATCH, 5, 7], dtype)
    file, _ = trace(function, x)
    for rows in (5, 2):
        assert_matches(file, function, x[:, :rows])
