"""Upstream ExecuTorch's own kernels, as the reference for operators that PyTorch does not have."""

import functools

import single_call
import torch
from samples import Samples
from torch.utils._pytree import tree_leaves, tree_map_only, tree_structure, tree_unflatten

_TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


@functools.cache
def _runtime():
    from executorch.runtime import Runtime

    # Importing these registers their kernels with the runtime.
    __import__("executorch.kernels.quantized")
    __import__("executorch.extension.llm.custom_ops", fromlist=["custom_ops", "op_tile_crop_aot"])
    return Runtime.get()


def run(name, arguments, like, mutates=()):
    """Upstream's result, shaped as `like`. It aborts the process on some invalid calls."""
    file, inputs = single_call.write(name, arguments, like, mutates, random=None)
    inputs = [tensor.clone(memory_format=torch.contiguous_format) for tensor in inputs]
    try:
        program = _runtime().load_program(file)
        outputs = [output.clone() for output in program.load_method("forward").execute(inputs)]
    except RuntimeError as error:
        # The harness would take a RuntimeError for a call to drop.
        raise AssertionError(f"upstream refuses the call: {error}") from error
    for position in mutates:
        arguments[position].copy_(outputs.pop(0))
    return tree_unflatten(outputs, tree_structure(like))


def run_in_float32(name, arguments, like, mutates=()):
    """For kernels in which upstream rounds to half precision at each step, and pterun only once."""

    def widen(tensor):
        return tensor.float() if tensor.dtype in _TOLERANCES else tensor

    wide, wide_like = tree_map_only(torch.Tensor, widen, (arguments, like))
    result = run(name, wide, wide_like, mutates)
    for position in mutates:
        arguments[position].copy_(wide[position])
    return result.to(like.dtype)


def check(arguments, outputs, expected):
    """Unlike the harness's comparison, it never asks again in float64, where upstream aborts."""
    for actual, wanted in zip(outputs, tree_leaves(expected), strict=True):
        tolerance = _TOLERANCES.get(wanted.dtype, 2e-5) if wanted.is_floating_point() else 0
        torch.testing.assert_close(actual, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)


def samples(name, made, like, run=run, **options):
    """{name: Samples}, where like(*arguments) gives the shapes and dtypes of the results."""

    def reference(*arguments):
        return run(name, arguments, like(*arguments), options.get("mutates", ()))

    return {name: Samples(made=made, reference=reference, **{"check": check, **options})}


def operator_names():
    return _runtime().operator_registry.operator_names
