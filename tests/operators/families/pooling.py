import functools

import torch
from samples import Samples, tensor


def _images(random, dtype, axes):
    for channels, largest in ((3, 8), (1, 8), (19, 20), (70, 7)):
        batch = random.choice([[], [1], [2], [2], [0]])
        yield tensor([*batch, channels, *(random.randint(7, largest) for _ in range(axes))], dtype)


def _window(random, axes):
    size = [random.randint(1, 4) for _ in range(axes)]
    stride = random.choice([[], [1], [random.randint(1, 3) for _ in range(axes)]])
    return size, stride, [random.randint(0, taps // 2) for taps in size]


def _coin(random):
    return random.random() < 0.5


def _max(random, dtype, axes=2):
    for image in _images(random, dtype, axes):
        dilation = [random.randint(1, 2), 1, 1][:axes]
        yield image, *_window(random, axes), dilation, _coin(random)


def _max_backward(random, dtype):
    for arguments in _max(random, dtype) if dtype.is_floating_point else []:
        maxima, positions = torch.ops.aten.max_pool2d_with_indices(*arguments)
        yield tensor(maxima.shape, dtype), *arguments, positions


def _average(random, dtype, axes=2):
    for image in _images(random, dtype, axes):
        divisor = [random.choice([None, None, 3, -1])] * (axes > 1)
        yield image, *_window(random, axes), _coin(random), _coin(random), *divisor


def _average_backward(random, dtype):
    for arguments in _average(random, dtype) if dtype.is_floating_point else []:
        yield tensor(torch.ops.aten.avg_pool2d(*arguments).shape, dtype), *arguments


def _adaptive(random, dtype, axes=2):
    for image in _images(random, dtype, axes) if dtype.is_floating_point else []:
        yield image, [random.randint(1, 12) for _ in range(axes)]


def _adaptive_backward(random, dtype):
    for image, sizes in _adaptive(random, dtype):
        yield tensor([*image.shape[:-2], *sizes], dtype), image


def _over(axes, made, *opinfos):
    return Samples(opinfos, functools.partial(made, axes=axes), large=True)


_PIXEL = torch.zeros(1, 1, 1)
_PAST_THE_IMAGE = (_PIXEL, _PIXEL, [1], [1], [0], [1], False, torch.ones(1, 1, 1).long())

SAMPLES = {
    "aten::_adaptive_avg_pool2d.out": Samples(("adaptive_avg_pool2d",), _adaptive, large=True),
    "aten::_adaptive_avg_pool2d_backward.out": Samples(made=_adaptive_backward),
    "aten::_adaptive_avg_pool3d.out": _over(3, _adaptive, "adaptive_avg_pool3d"),
    "aten::adaptive_avg_pool1d.out": _over(1, _adaptive),
    "aten::adaptive_max_pool2d.out": _over(2, _adaptive),
    "aten::adaptive_max_pool3d.out": _over(3, _adaptive),
    "aten::avg_pool1d.out": _over(1, _average),
    "aten::avg_pool2d_backward.grad_input": Samples(made=_average_backward),
    "aten::avg_pool3d.out": _over(3, _average),
    "aten::max_pool3d_with_indices.out": _over(3, _max, "max_pool3d"),
    "aten::avg_pool2d.out": Samples(made=_average, large=True),
    "aten::max_pool2d_with_indices.out": Samples(("max_pool2d",), _max, large=True),
    "aten::max_pool2d_with_indices_backward.grad_input": Samples(
        made=_max_backward, refused=((_PAST_THE_IMAGE, _PIXEL, "index 1 is out of range"),)
    ),
}
