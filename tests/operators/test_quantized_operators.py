"""The device-neutral operators that backends write follow docs/passes.md, packed or not."""

import math
import random

import pytest
import torch
from torch.nn import functional as F
from tracer import operators_called, trace

import pterun


@pytest.fixture(params=range(16))
def pick(request):
    torch.manual_seed(request.param)
    return random.Random(request.param).choice


@pytest.fixture
def run(monkeypatch):
    """Gives the result of one call, which must not depend on whether the passes replace it."""

    def run(name, packed_name, inputs, arguments, like):
        def function(call, *inputs):
            call.write(f"pterun::{name}", (*inputs, *arguments), like)

        file, results = trace(function, *inputs)[0], []
        for disabled, expected in (("", packed_name), ("all", name)):
            monkeypatch.setenv("PTERUN_DISABLE_PASSES", disabled)
            assert operators_called(file, inputs) == [expected]
            results.append(pterun.load(file)(*inputs)[0])
        assert torch.equal(*results)
        return results[0].double()

    return run


def int8(*sizes):
    return torch.randint(-128, 128, sizes).to(torch.int8)


def linear_weight(pick):
    """(stored weight, scales, depth, the weight that they stand for)"""
    columns, bits = pick((1, 17, 70)), pick((4, 8))
    depth, blocks = pick(((13, 1), (64, 1), (64, 2), (96, 12)))
    weight = int8(columns, depth) >> (8 - bits)
    scales = (torch.rand(pick((1, columns)), blocks) + 0.5).to(
        pick((torch.float32, torch.bfloat16))
    )
    real = weight * scales.double().repeat_interleave(depth // blocks, 1)
    if bits == 4:
        nibbles = (F.pad(weight, (0, depth % 2)) + 8).byte()
        weight = nibbles[:, ::2] | nibbles[:, 1::2] << 4
    return weight, scales, depth, real


def test_a_linear_layer_on_quantized_weights(run, pick):
    weight, scales, depth, real = linear_weight(pick)
    # Each row spans 255 steps of 1, so that rounding leaves it as it is.
    x = torch.randint(-100, 156, (2, pick((1, 9)), depth)).float()
    x[..., :2] = torch.tensor([-100, 155])
    bias = torch.randn(len(real))
    exact = (x.double() @ real.T + bias).clamp(min=-500)
    arguments = weight, scales, bias, -500, None, depth, pick((0, 1))
    actual = run("quantized_weight_linear", "quantized_linear", [x], arguments, exact.float())
    torch.testing.assert_close(actual, exact, rtol=0, atol=155e-6 * real.abs().sum(1).max().item())


def test_a_requantizing_linear_layer(run, pick):
    weight, scales, depth, real = linear_weight(pick)
    x, bias, zero_point = int8(pick((1, 9)), depth), torch.randn(len(real)) * 20, pick((-128, 3))
    factor = 0.5 / real.abs().max().item() / math.sqrt(depth)
    exact = (factor * (x.double() - zero_point) @ real.T + bias).clamp(-100, 127)
    arguments = weight, scales, bias, -100, None, factor, zero_point, depth
    actual = run("requantizing_linear", "int8_linear", [x], arguments, exact.to(torch.int8))
    assert (actual - exact).abs().max() < 0.501


def test_a_requantizing_convolution(run, pick):
    channels, taps, zero_point = pick((3, 16, 22, 70)), pick((1, 3)), pick((-128, 3))
    outputs, groups = pick(((channels, channels), (pick((5, 48)), 1)))
    if channels == 16:
        outputs, groups = pick(((outputs, groups), (12, 4), (40, 2)))
    if channels == 70:
        outputs, groups = pick(((outputs, groups), (21, 7), (40, 2)))
    x, weight = int8(pick((1, 2)), channels, 6, 7), int8(outputs, taps, taps, channels // groups)
    scales, bias = torch.rand(pick((1, outputs)), 1) + 0.5, torch.randn(outputs) * 20
    factor = 0.005 / math.sqrt(weight[0].numel())
    real = weight.permute(0, 3, 1, 2) * scales[..., None, None].double() * factor
    geometry = [pick((1, 2))] * 2, [taps // 2] * 2, [1, 1]
    exact = F.conv2d(x.double() - zero_point, real, bias.double(), *geometry, groups)
    arguments = weight, scales, bias, None, 90, factor, zero_point, *geometry, False, [0, 0], groups
    like = exact.to(torch.int8)
    actual = run("requantizing_convolution", "int8_convolution", [x], arguments, like)
    assert (actual - exact.clamp(-128, 90)).abs().max() < 0.501


def test_a_requantizing_addition(run, pick):
    a, b, low = int8(3, 50), int8(*pick(((3, 50), (50,)))), pick((None, -20))
    exact = ((a.double() * 0.7 + b) * 0.9 + 4.3).clamp(low or -128, 127)
    actual = run("requantizing_add", "elementwise", [a, b], (0.7, 0.9, 4.3, low, None), a)
    assert (actual - exact).abs().max() < 0.501


@pytest.mark.parametrize(("groups", "is_packed"), [(None, True), (1, True), (4, True), (8, False)])
def test_a_mixed_linear_layer_is_packed_if_its_groups_suit(groups, is_packed):
    torch.manual_seed(0)
    x, weight = torch.randn(3, 32), int8(20, 32)
    scales = torch.rand(20, groups) if groups else torch.rand(20)
    exact = x @ (weight * scales.view(20, -1).repeat_interleave(32 // (groups or 1), 1)).T

    def function(call, x):
        call.write("quantized_decomposed::mixed_linear.out", (x, weight, scales, None, None), exact)

    file, _ = trace(function, x)
    assert operators_called(file, [x]) == ["quantized_linear" if is_packed else "mixed_linear.out"]
    torch.testing.assert_close(pterun.load(file)(x)[0], exact, rtol=0, atol=1e-3)
