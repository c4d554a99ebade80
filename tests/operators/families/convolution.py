import torch
from samples import Samples, tensor

aten = torch.ops.aten


def _convolution(random, dtype, axes, transposed, wide=False):
    groups = random.choice([1, 1, 2, 19 if wide else 3])
    counts = [1] if groups > 1 and random.random() < 0.5 else [1, 5, 18] if wide else [1, 2, 3]
    inputs, outputs = random.choice(counts), random.choice(counts)
    taps, stride, dilation = ([random.randint(1, n) for _ in range(axes)] for n in (3, 3, 2))
    padding = [random.randint(0, 2) for _ in range(axes)]
    extra = [
        random.randrange(max(pair)) * transposed for pair in zip(stride, dilation, strict=True)
    ]
    sizes = [random.randint(5, [200, 12, 6][axes - 1] if wide else 6) for _ in range(axes)]
    channels = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    return (
        _terms([random.choice([1, 1, 2, 2, 0]), groups * inputs, *sizes], dtype),
        _terms(channels + taps, dtype),
        _terms([groups * outputs], dtype) if random.random() < 0.7 else None,
        *(stride, padding, dilation, transposed, extra, groups),
    )


def _in_eighths(terms):
    """Sums of their products are exact in float32 in any order, however much cancels."""
    return (terms * 8).round() / 8 if terms.is_floating_point() else terms


def _terms(shape, dtype):
    return _in_eighths(tensor(shape, dtype, -2, 2))


def _forward(random, dtype):
    if dtype == torch.bool or dtype.is_complex:  # Eager takes these only in an empty batch.
        return
    for axes in (1, 2, 3):
        for transposed in (False, True):
            yield _convolution(random, dtype, axes, transposed)
            for _ in range(3 if dtype == torch.float32 else 0):
                yield _convolution(random, dtype, axes, transposed, wide=True)
    if dtype != torch.float32:
        return
    # Several batches of pixels; more taps than a block; no input channels.
    for image, weight, stride, transposed, groups in (
        ([2, 2, 1100], [2, 4, 64], 2, True, 1),
        ([1, 8, 1200], [8, 1, 60], 2, True, 8),
        ([1, 3, 6, 7, 12], [5, 3, 4, 5, 5], 1, False, 1),
        ([2, 0, 4, 4], [3, 0, 2, 2], 1, False, 1),
    ):
        tensors = _terms(image, dtype), _terms(weight, dtype), None
        yield *tensors, [stride], [1], [1], transposed, [0], groups


def _backward(random, dtype):
    if not dtype.is_floating_point:
        return
    for axes in (1, 2, 3):
        for transposed in (False, True):
            for wide in (False, True) if dtype == torch.float32 else (False,):
                image, weight, _, *geometry = _convolution(random, dtype, axes, transposed, wide)
                shape = aten.convolution(image, weight, None, *geometry).shape
                wanted = [random.random() < 0.8 for _ in range(3)]
                yield _terms(shape, dtype), image, weight, [shape[1]], *geometry, wanted


def _wanted_gradients(*arguments):
    """The exporter gives a gradient that was not asked for an empty tensor."""
    if any(arguments[5]) and not arguments[0].isfinite().all():
        raise RuntimeError("only some of eager's kernels multiply the padding by the gradient")
    pairs = zip(aten.convolution_backward(*arguments), arguments[-1], strict=True)
    return tuple(g if wanted else torch.empty(0, dtype=torch.uint8) for g, wanted in pairs)


def _refused(message, weight, stride, padding, transposed, output_padding, groups):
    image = torch.zeros(1, 2, 4)
    geometry = [stride], [padding], [1], transposed, [output_padding], groups
    return (image, torch.zeros(weight), None, *geometry), image, message


_REFUSED = (
    _refused("does not fit a weight of shape [2, 3, 1] in 1 groups", [2, 3, 1], 1, 0, False, 0, 1),
    _refused("cannot be a filter in 0 groups", [2, 2, 1], 1, 0, False, 0, 0),
    _refused("spans 5 does not fit an axis of 4", [2, 2, 5], 1, 0, False, 0, 1),
    _refused("output padding 2 is not below stride 2", [2, 2, 1], 2, 0, True, 2, 1),
    _refused("padding 2 leaves nothing of an axis of 4", [2, 2, 1], 1, 2, True, 0, 1),
)
_OPINFOS = tuple(f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3))

SAMPLES = {
    "aten::convolution.out": Samples(
        _OPINFOS, _forward, large=True, refused=_REFUSED, adapt=_in_eighths
    ),
    "aten::convolution_backward.out": Samples(
        made=_backward, reference=_wanted_gradients, large=True
    ),
}
