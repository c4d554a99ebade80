"""Operators that are cut into tasks in another way on many threads give the same bits."""

import threading

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from tracer import operators_called, trace

import pterun

THREAD_COUNTS = (1, 2, 5, 16, 64, 100)


@pytest.fixture(autouse=True)
def seed_and_restore_threads():
    torch.manual_seed(0)
    threads = pterun.get_num_threads()
    yield
    pterun.set_num_threads(threads)


def check(function, inputs, exact):
    """Returns the file."""
    file, _ = trace(function, *inputs)
    program, results = pterun.load(file), []
    for threads in THREAD_COUNTS:
        pterun.set_num_threads(threads)
        results.append(program(*inputs)[0])
        assert torch.equal(results[-1], results[0]), f"{threads} threads"
    limit = 1e-5 * exact.abs().max().item()
    torch.testing.assert_close(results[0].double(), exact, rtol=0, atol=limit)
    return file


def convolve(call, x, weight, bias=None, stride=1, groups=1):
    padding = weight.shape[-1] // 2
    return call("convolution.out", x, weight, bias, [stride], [padding], [1], False, [0], groups)


def convolve_exactly(x, weight, bias=None, stride=1, groups=1):
    bias = None if bias is None else bias.double()
    return F.conv2d(x.double(), weight.double(), bias, stride, weight.shape[-1] // 2, 1, groups)


@pytest.mark.parametrize("rows", [1, 13])
@pytest.mark.parametrize(
    ("depth", "columns"), [(576, 576), (1537, 570), (140_001, 3), (2100, 2050), (40, 9000)]
)
def test_a_product_of_few_rows(rows, depth, columns):
    x, residual = torch.randn(rows, depth), torch.randn(rows, columns)
    weight, bias = torch.randn(depth, columns) / depth**0.5, torch.randn(columns)

    def function(call, x, residual):
        product = call("addmm.out", bias, x, weight, 1, 1)
        return call("leaky_relu.out", call("add.out", product, residual, 1), 0.5)

    exact = F.leaky_relu(x.double() @ weight.double() + bias + residual, 0.5)
    check(function, [x, residual], exact)


def test_a_normalized_and_clamped_convolution_of_one_pixel():
    x, weight = torch.randn(1, 700, 1, 1), torch.randn(200, 700, 1, 1) / 26
    statistics = [torch.rand(200) + 0.5 for _ in range(4)]
    scale, shift, mean, variance = (values.double() for values in statistics)

    def function(call, x):
        norm = "_native_batch_norm_legit_no_training.out"
        return call("relu.out", call(norm, convolve(call, x, weight), *statistics, 0.1, 1e-5)[0])

    exact = F.batch_norm(convolve_exactly(x, weight), mean, variance, scale, shift)
    check(function, [x], exact.relu())


@pytest.mark.parametrize(
    ("outputs", "shape"), [(64, (1, 64, 56, 50)), (70, (1, 150, 14, 13)), (40, (3, 200, 30, 30))]
)
def test_a_winograd_convolution(outputs, shape):
    x, weight, bias = torch.randn(shape), torch.randn(outputs, shape[1], 3, 3), torch.randn(outputs)
    check(lambda call, x: convolve(call, x, weight, bias), [x], convolve_exactly(x, weight, bias))


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (5, 2), (7, 1)])
@pytest.mark.parametrize("shape", [(1, 970, 7, 7), (1, 200, 1, 301)])
def test_a_depthwise_convolution_of_few_lines(shape, taps, stride):
    x, channels = torch.randn(shape), shape[1]
    layer = torch.randn(channels, 1, taps, taps), torch.randn(channels), stride, channels

    def function(call, x):
        return call("leaky_relu.out", convolve(call, x, *layer), 0.5)

    check(function, [x], F.leaky_relu(convolve_exactly(x, *layer), 0.5))


# Too large to run layer by layer; with bands of one pixel; with just enough rows for two tasks.
@pytest.mark.parametrize(
    ("wide", "shape"), [(400, (1, 8, 22, 300)), (16_000, (1, 8, 23, 1)), (48, (1, 8, 14, 14))]
)
def test_a_separable_convolution(wide, shape):
    x = torch.randn(shape)
    layers = [
        (torch.randn(wide, shape[1], 1, 1), None, 1, 1),
        (torch.randn(wide, 1, 3, 3), None, 1, wide),
        (torch.randn(20, wide, 1, 1), None, 1, 1),
    ]

    def function(call, x):
        for layer in layers:
            x = convolve(call, x, *layer)
        return x

    exact = x
    for layer in layers:
        exact = convolve_exactly(exact, *layer)
    assert "separable_convolution" in operators_called(check(function, [x], exact), [x])


def test_a_sort_gives_each_position_once_while_another_thread_writes_its_input():
    x = torch.randn(1, 16)
    program = pterun.load(
        trace(lambda call, x: call("sort.values_stable", x, True, 1, False), x)[0]
    )
    row, noise, done = x.numpy(), torch.randn(100_000, 16).numpy(), threading.Event()

    def overwrite():
        while not done.is_set():
            np.copyto(np.lib.stride_tricks.as_strided(row, noise.shape, (0, 4)), noise)

    writer = threading.Thread(target=overwrite)
    writer.start()
    try:
        positions = np.concatenate([program(row)[1] for _ in range(50_000)])
    finally:
        done.set()
        writer.join()
    assert (np.sort(positions) == np.arange(16)).all()
