import math

import torch
from samples import Samples, tensor

aten = torch.ops.aten
_SHAPES = [[4, 6], [2, 6, 5], [3, 12, 1, 1], [1, 36, 20, 21], [2, 6, 2, 3, 4]]


def _inputs(dtype):
    """Yields each input with the dtype for its parameters, which for a half may be float32."""
    for index, shape in enumerate(_SHAPES if dtype.is_floating_point else []):
        is_mixed = dtype.itemsize == 2 and index % 2
        yield tensor(shape, dtype), torch.float32 if is_mixed else dtype


def _affine(random, shape, dtype):
    return random.choice([(tensor(shape, dtype), tensor(shape, dtype))] * 3 + [(None, None)])


def _softmax(random, dtype):
    for x, _ in _inputs(dtype):
        yield x, random.randrange(-x.dim(), x.dim()), False


def _layer_norm(random, dtype):
    for x, parameters in _inputs(dtype):
        shape = list(x.shape[random.randrange(x.dim()) :])
        yield x, shape, *_affine(random, shape, parameters), 1e-5


def _group_norm(random, dtype):
    for x, parameters in _inputs(dtype):
        images, channels, *pixels = x.shape
        sizes = images, channels, math.prod(pixels), random.choice([1, 2, 3, channels])
        yield x, *_affine(random, [channels], parameters), *sizes, 1e-5


def _recorded_batch_norm(random, dtype):
    for x, parameters in _inputs(dtype):
        shape = [x.shape[1]]
        record = tensor(shape, parameters), tensor(shape, parameters, low=0.1)
        yield x, *_affine(random, shape, parameters), *record, 0.3, 1e-5


def _batch_norm(random, dtype):
    for arguments in _recorded_batch_norm(random, dtype):
        yield *arguments[:5], random.random() < 0.7, *arguments[5:]


def _unrecorded_batch_norm(random, dtype):
    for arguments in _recorded_batch_norm(random, dtype):
        yield *arguments[:3], True, *arguments[5:]


def _with_plain_mean(norm):
    """Eager's mean of numbers that include an infinity is that or NaN, depending on its place."""

    def reference(x, *arguments):
        output, mean, inverse_deviation = norm(x, *arguments)
        if not x.isfinite().all():
            plain = x.reshape(mean.numel(), -1).mean(1).view(mean.shape).to(mean.dtype)
            mean = mean.where(plain.isfinite(), plain)
        return output, mean, inverse_deviation

    return reference


SAMPLES = {
    "aten::_log_softmax.out": Samples(("log_softmax",), _softmax),
    "aten::_native_batch_norm_legit.no_stats_out": Samples(made=_unrecorded_batch_norm),
    "aten::_native_batch_norm_legit.out": Samples(made=_batch_norm, mutates=(3, 4)),
    "aten::_native_batch_norm_legit_no_training.out": Samples(made=_recorded_batch_norm),
    "aten::_softmax.out": Samples(("softmax",), _softmax),
    "aten::native_group_norm.out": Samples(
        ("group_norm",), _group_norm, _with_plain_mean(aten.native_group_norm)
    ),
    "aten::native_layer_norm.out": Samples(
        made=_layer_norm, reference=_with_plain_mean(aten.native_layer_norm)
    ),
}
