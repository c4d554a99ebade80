"""No operator ignores an argument that could change its answer.

An argument of the wrong kind fails a call only if the operator reads it. What the operator then
makes of each value is for test_operators.py to check.
"""

import itertools
import random

import pytest
import samples
import single_call
import torch
from sweep import OPERATORS, SAMPLES, answer

import pterun

# By operator, the positions of the arguments that need no reading. Each group says why.
UNREAD = {
    # Where and when a copy happens, and its layout, which only as_strided can see.
    "aten::_to_copy.out": {1, 2},
    "aten::clone.out": {1},
    "aten::copy.out": {2},
    "aten::copy_": {2},
    "aten::empty.out": {1},
    "aten::empty_strided.out": {1},
    "aten::full_like.out": {2},
    "aten::rand_like.out": {1},
    "aten::randint_like.out": {2},
    "aten::randn_like.out": {1},
    "dim_order_ops::_clone_dim_order.out": {1, 2},
    "dim_order_ops::_empty_dim_order.out": {1},
    "dim_order_ops::_to_dim_order_copy.out": {1, 2},
    # Only gradients and tracing use these.
    "aten::_native_batch_norm_legit.no_stats_out": {4},
    "aten::_native_batch_norm_legit_no_training.out": {5},
    "aten::_embedding_bag.out": {3, 5},
    "aten::_embedding_bag_forward_only.out": {3, 5},
    "aten::embedding.out": {2, 3, 4},
    "aten::expand_copy.out": {2},
    "aten::gather.out": {3},
    # A file cannot hold a generator.
    "aten::exponential.out": {2},
    "aten::multinomial.out": {3},
    "aten::normal.Tensor_Tensor_out": {2},
    "aten::normal.Tensor_float_out": {2},
    "aten::normal.float_Tensor_out": {2},
    "aten::uniform.out": {3},
    # Every sort is stable.
    "aten::sort.values_stable": {1},
    # A choice between ways to compute the same result.
    "aten::_trilinear.out": {7},
    "aten::_cdist_forward.out": {3},
    # The shape or the dtype that another tensor of the call has.
    "aten::convolution_backward.out": {3},
    "aten::cumprod.out": {2},
    "aten::cumsum.out": {2},
    "aten::native_layer_norm_backward.out": {6},
    "aten::mean.dtype_out": {1},
    "aten::mean.out": {3},
    "aten::prod.int_out": {3},
    "aten::prod.out": {1},
    "aten::sum.IntList_out": {3},
    "llama::sdpa_with_kv_cache.out": {6},
    # The indices say where each token goes.
    "llama::update_cache_with_indices.out": {2},
    # The dtype that the parameters are for. PyTorch's answers do not depend on it.
    "quantized_decomposed::choose_qparams.Tensor_out": {4},
    "quantized_decomposed::choose_qparams_per_token_asymmetric.out": {1},
    # The range that an input was quantized to. PyTorch's answers do not depend on it either.
    "quantized_decomposed::add.out": {3, 4, 8, 9},
    "quantized_decomposed::dequantize_per_channel.out": {4, 5},
    "quantized_decomposed::dequantize_per_tensor.Tensor_out": {3, 4},
    "quantized_decomposed::dequantize_per_tensor.out": {3, 4},
    "quantized_decomposed::dequantize_per_token.out": {3, 4},
    **{name: {3, 4} for name in OPERATORS if name.startswith("quantized_decomposed::embedding")},
}


def is_read(name, arguments, position, result, mutates):
    wrong = [[True]] if isinstance(arguments[position], str) else ["wrong"]
    changed = (*arguments[:position], *wrong, *arguments[position + 1 :])
    try:
        single_call.run(name, changed, result, mutates, seed=None)
    except pterun.Error:
        return True
    return False


def calls(name, spec):
    """Yields (reference, arguments, options). Unlike the sweep's, each is made only when needed."""
    torch.manual_seed(0)
    generator, reference = random.Random(name), spec.reference
    found = samples.made(spec, generator)
    if name.startswith("aten::"):
        operator = samples.AtenOperator(name)
        reference = reference or operator.run
        found = itertools.chain(found, samples.recorded(operator, spec, generator))
    for arguments, options in found:
        if samples.fits_a_file(arguments, options, large=spec.large):
            yield reference, arguments, options


def unread_arguments(name):
    spec, unread = SAMPLES.get(name, samples.Samples()), None
    for reference, arguments, options in calls(name, spec):
        try:
            result, _ = answer(reference, arguments, options, spec.mutates)
        except (RuntimeError, IndexError, TypeError):
            continue
        if not samples.fits_a_file(result, large=spec.large):
            continue
        # A call that fails anyway would make every argument seem to be read.
        single_call.run(name, arguments, result, spec.mutates, seed=None)
        positions = range(len(arguments)) if unread is None else unread
        unread = {p for p in positions if not is_read(name, arguments, p, result, spec.mutates)}
        if unread <= UNREAD.get(name, set()):
            break
    return unread


@pytest.mark.parametrize("name", OPERATORS)
def test_every_argument_is_read(name):
    assert unread_arguments(name) == UNREAD.get(name, set())


def test_the_table_names_only_registered_operators():
    assert UNREAD.keys() <= set(OPERATORS)
