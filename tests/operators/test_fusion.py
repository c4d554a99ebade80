"""Layers whose weights are packed, and whose epilogues are fused, give eager PyTorch's answers."""

import itertools

import pytest
import torch
from samples import AtenOperator
from writer import Writer

import pterun

BATCH = 3
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)


class Tracer:
    """Runs calls eagerly and writes them down. Other tensors than their results are constants."""

    def __init__(self, inputs):
        self.writer = Writer()
        self.ids = {x: self.writer.tensor(x, dynamic=True) for x in inputs}
        self.writer.plan.inputs = list(self.ids.values())

    def _id(self, tensor):
        return self.ids[tensor] if tensor in self.ids else self.writer.tensor(tensor, constant=True)

    def __call__(self, name, *arguments):
        ids = [self.writer.value(argument, self._id) for argument in arguments]
        result = AtenOperator("aten::" + name).run(*arguments)
        self.ids[result] = self.writer.tensor(result, dynamic=True)
        self.writer.call("aten::" + name, [*ids, self.ids[result], self.ids[result]])
        self.writer.plan.outputs = [self.ids[result]]
        return result


def load(function, *inputs):
    tracer = Tracer(inputs)
    function(tracer, *inputs)
    return pterun.load(tracer.writer.finish())


def assert_matches(program, function, *inputs):
    torch.testing.assert_close(program(*inputs)[0], function(Tracer(inputs), *inputs))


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
    residual = small(layer(Tracer([x]), x).shape, dtype)
    program = load(function, x, residual)
    for own, other in itertools.product((BATCH, 1), repeat=2):
        assert_matches(program, function, x[:own], residual[:other])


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
    program = load(function, x)
    for rows in (5, 2):
        assert_matches(program, function, x[:, :rows])
