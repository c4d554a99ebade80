"""Runs small programs on the device "cuda"."""

import torch
from tracer import trace

import pterun


def load(file, device="cuda", **options):
    """The method of a file that writer.py or tracer.py made."""
    return pterun.load(file, device=device, **options).load_method("forward")


def run(file, inputs, left_on_cpu=(), **options):
    """Its outputs. Exactly these operators must stay on the CPU."""
    method = load(file, **options)
    assert set(method.cpu_operators) == set(left_on_cpu), method.cpu_operators
    return method(*inputs)


def operators_called(file, inputs, **options):
    """After the passes, without their namespaces."""
    names = [event.operator for event in load(file, **options).profile(inputs)]
    return [name.split("::")[1] for name in names if "::" in name]


def assert_matches(function, *inputs, left_on_cpu=(), precision="f32", device="cuda", **tolerances):
    """Compares function(tracer, *inputs) with eager, and gives the file."""
    file, expected = trace(function, *inputs)
    outputs = run(file, inputs, left_on_cpu, precision=precision, device=device)
    expected = list(expected) if isinstance(expected, tuple) else [expected]
    torch.testing.assert_close(outputs, expected, equal_nan=True, **tolerances)
    return file
