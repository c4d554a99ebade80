"""The products that go to cuBLASLt. On the test driver that is the one in cublas/."""

import ctypes
import gc
import math
import os
from pathlib import Path

import pytest
import torch
from products import (
    ON_GPU,
    SMALL_GPU,
    assert_near,
    check,
    convolve,
    launching,
    load,
    misaligned,
)
from torch.nn import functional as F
from tracer import Tracer, trace

PATH = Path(os.environ.get("TEST_CUBLASLT") or Path(__file__).parent / "cublas/libtest_cublas.so")
ROWS, DEPTH, COLUMNS = 130, 136, 124


class Library:
    """Its counts, since the test began."""

    def __init__(self):
        self._file = ctypes.CDLL(str(PATH.absolute()))
        for name in ("products", "searches", "mistakes", "has_no_kernels"):
            self[name] = 0

    def __getitem__(self, name):
        return ctypes.c_int64.in_dll(self._file, "test_cublas_" + name).value

    def __setitem__(self, name, value):
        ctypes.c_int64.in_dll(self._file, "test_cublas_" + name).value = value


@pytest.fixture(autouse=True)
def cublas(monkeypatch):
    torch.manual_seed(0)
    if ON_GPU:
        yield None
        return
    monkeypatch.setenv("PTERUN_CUBLASLT", str(PATH.absolute()))
    library = Library()
    yield library
    assert library["mistakes"] == 0


def layer(weight, bias):
    return lambda call, x: call("linear.out", x, weight, bias)


@pytest.mark.parametrize("left", ["rows", "columns", "misaligned"])
@pytest.mark.parametrize("right", ["rows", "columns", "repeated"])
def test_batches_of_any_layout(left, right):
    def function(call, a, b):
        if left != "rows":
            a = misaligned(call, a) if left == "misaligned" else swapped(call, a)
        if right == "repeated":
            b = call("expand_copy.out", b, [2, DEPTH, 63], False)
        return call("bmm.out", a, swapped(call, b) if right == "columns" else b)

    def swapped(call, x):
        return call("permute_copy.out", x, [0, 2, 1])

    a = {"rows": (2, 65, DEPTH), "columns": (2, DEPTH, 65), "misaligned": (2, 65, DEPTH + 1)}
    b = {"rows": (2, DEPTH, 63), "columns": (2, 63, DEPTH), "repeated": (1, DEPTH, 63)}
    check(function, torch.randn(a[left]), torch.randn(b[right]), kernels="", device=SMALL_GPU)


def test_it_adds_the_bias_and_the_residual():
    linear = layer(torch.randn(COLUMNS, DEPTH), torch.randn(COLUMNS))
    inputs = torch.randn(ROWS, DEPTH), torch.randn(ROWS, COLUMNS)

    def function(call, x, residual):
        return call("add.out", linear(call, x), residual, 1)

    check(function, *inputs, kernels="", device=SMALL_GPU)


@pytest.mark.parametrize("activation", [("relu.out",), ("gelu.out", "none")])
def test_activations_are_ours_and_keep_a_nan(activation):
    linear = layer(torch.randn(COLUMNS, DEPTH) / 8, torch.randn(COLUMNS))
    x = torch.randn(ROWS, DEPTH)
    x[5, 5] = math.nan

    def function(call, x):
        return call(activation[0], linear(call, x), *activation[1:])

    check(function, x, kernels="FinishProduct", device=SMALL_GPU)


def test_a_misaligned_bias_is_added_afterwards():
    def function(call, x, weight, bias):
        return call("linear.out", x, weight, misaligned(call, bias))

    inputs = torch.randn(ROWS, DEPTH), torch.randn(COLUMNS, DEPTH), torch.randn(COLUMNS + 1)
    check(function, *inputs, kernels="FinishProduct", device=SMALL_GPU)


def test_bf16_rounds_the_factors_of_a_linear_layer_and_nothing_else(driver):
    x, weight, bias = torch.randn(64, DEPTH), torch.randn(70, DEPTH), torch.randn(70)
    method = load(trace(layer(weight, bias), x)[0], SMALL_GPU, precision="bf16")
    with launching(""):
        assert_near(method(x)[0], F.linear(x.bfloat16().float(), weight.bfloat16().float(), bias))


def test_bf16_unfolds_a_convolution_whose_padding_makes_no_nan(driver):
    x, weight = torch.rand(2, 16, 9, 10) + 1, torch.randn(24, 16, 3, 3).bfloat16().float()
    x, weight[1, 0, 0, 0] = x.bfloat16().float(), 0
    expected = F.conv2d(x, weight, padding=1).relu()
    weight[1, 0, 0, 0] = expected[:, 1, 1:, 1:] = math.inf
    file, _ = trace(lambda call, x: call("relu.out", convolve(call, x, weight, padding=1)), x)
    with launching("UnfoldPatches FinishConvolution"):
        assert_near(load(file, SMALL_GPU, precision="bf16")(x)[0], expected)


def test_a_shape_is_searched_once_and_replayed(driver, cublas):
    layers = [layer(torch.randn(DEPTH, DEPTH), torch.randn(DEPTH)) for _ in range(4)]

    def function(call, x):
        for linear in layers:
            x = linear(call, x)
        return x

    gc.collect()
    descriptors = cublas["descriptors"]
    inputs = torch.randn(4, ROWS, DEPTH).unbind()
    static = Tracer(inputs[:1], dynamic=False)
    function(static, inputs[0])
    method = load(static.finish(), SMALL_GPU)
    with driver.counting() as counts, launching(""):
        for x in inputs:
            assert_near(method(x)[0], trace(function, x)[1])
    assert counts["cuGraphLaunch"] > 0
    assert (cublas["searches"], cublas["products"]) == (1, 16)
    del method
    gc.collect()
    assert cublas["descriptors"] == descriptors


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("lacking", ["library", "kernel"])
def test_without_it_our_own_kernel_runs_in_float32(driver, cublas, monkeypatch, lacking, precision):
    if lacking == "library":
        monkeypatch.setenv("PTERUN_CUBLASLT", "off")
    cublas["has_no_kernels"] = 1
    function = layer(torch.randn(128, 72).bfloat16().float(), torch.randn(128))
    options = {"device": SMALL_GPU, "precision": precision}
    check(function, torch.randn(128, 72), kernels="Multiply64", **options)
    assert (cublas["searches"], cublas["products"]) == (lacking == "kernel", 0)
