"""Runs a product, and checks which kernels did it."""

import contextlib
import os

import torch
from tracer import trace

import pterun

ON_GPU = "ON_GPU" in os.environ
if not ON_GPU:
    import gpu_driver

# The test driver's second GPU has two multiprocessors, so modest products count as large there.
SMALL_GPU = "cuda" if ON_GPU else "cuda:1"
_PREFIXES = "Multiply", "Convolve", "Finish", "Decode", "Unfold", "RoundSlices"


@contextlib.contextmanager
def launching(kernels):
    """Of the products' kernels, exactly these must run. Only the test driver can tell."""
    if ON_GPU or kernels is None:
        yield
        return
    with gpu_driver.counting() as counts:
        yield
    names = {key.removeprefix("kernel:pterun_") for key in counts}
    assert {name for name in names if name.startswith(_PREFIXES)} == set(kernels.split())


def load(file, device="cuda", **options):
    method = pterun.load(file, device=device, **options).load_method("forward")
    assert not method.cpu_operators
    return method


def assert_near(actual, expected, bound=1e-5):
    limit = bound * expected.nan_to_num(0, 0, 0).abs().max().item()
    torch.testing.assert_close(
        actual.double(), expected.double(), rtol=0, atol=limit, equal_nan=True
    )


def check(function, *inputs, kernels=None, bound=1e-5, **options):
    """Compares function(tracer, *inputs) with eager, and gives the method."""
    file, expected = trace(function, *inputs)
    method = load(file, **options)
    with launching(kernels):
        (actual,) = method(*inputs)
    assert actual.dtype == expected.dtype
    assert_near(actual, expected, bound)
    return method


def calls(method, *inputs):
    """The operators that are left after the passes, less views, without their namespaces."""
    names = [event.operator for event in method.profile(list(inputs))]
    return [name.split("::")[1] for name in names if "::" in name and "view_copy" not in name]


def misaligned(call, x):
    """All but the first column, as a view that starts one element into its memory."""
    return call("slice_copy.Tensor_out", x, -1, 1, x.shape[-1], 1)


def convolve(call, x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1, extra=None):
    """It is transposed if it has `extra`, its output padding."""
    window = [stride], [padding], [dilation], extra is not None, [extra or 0]
    return call("convolution.out", x, weight, bias, *window, groups)
