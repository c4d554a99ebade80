"""The gradients of norms and embeddings, and col2im."""

import torch
from samples import Samples, tensor

aten = torch.ops.aten
_SHAPES = [[4, 6], [2, 6, 5], [3, 6, 2, 3]]


def _norms(random, dtype):
    for shape in _SHAPES * 2 if dtype in (torch.float32, torch.float64) else []:
        yield tensor(shape, dtype), tensor(shape, dtype), [random.random() < 0.8 for _ in range(3)]


def _layer_norm(random, dtype):
    for gradient, x, wanted in _norms(random, dtype):
        shape = list(x.shape[random.randrange(1, x.dim()) :])
        affine = tensor(shape, dtype), tensor(shape, dtype)
        _, *statistics = aten.native_layer_norm(x, shape, *affine, 1e-5)
        yield gradient, x, shape, *statistics, *affine, wanted


def _group_norm(random, dtype):
    for gradient, x, wanted in _norms(random, dtype):
        sizes, scale = (len(x), 6, x[0, 0].numel(), random.choice([1, 2])), tensor([6], dtype)
        _, *statistics = aten.native_group_norm(x, scale, None, *sizes, 1e-5)
        yield gradient, x, *statistics, scale, *sizes, wanted


def _with_empty_tensors(backward):
    def reference(gradient, *arguments):
        results = backward(gradient, *arguments)
        return tuple(gradient.new_empty(0) if result is None else result for result in results)

    return reference


def _embedding(random, dtype):
    for divides in (False, True) if dtype.is_floating_point else ():
        yield tensor((2, 4, 3), dtype), torch.randint(5, (2, 4)), 6, random.choice([-1, 2]), divides


SAMPLES = {
    "aten::col2im.out": Samples(
        made=lambda random, dtype: [
            (tensor((2, 12, 12), dtype), [6, 7], [2, 3], [2, 1], [1, 0], [2, 2]),
            (tensor((12, 9), dtype), [6, 7], [2, 3], [2, 1], [1, 0], [2, 2]),
            (tensor((2, 8, 20), dtype), [5, 6], [2, 2], [1, 1], [0, 0], [1, 1]),
        ]
    ),
    "aten::embedding_dense_backward.out": Samples(made=_embedding),
    "aten::native_group_norm_backward.out": Samples(
        made=_group_norm,
        reference=_with_empty_tensors(aten.native_group_norm_backward),
        finite=True,
    ),
    "aten::native_layer_norm_backward.out": Samples(
        made=_layer_norm,
        reference=_with_empty_tensors(aten.native_layer_norm_backward),
        finite=True,
    ),
}
