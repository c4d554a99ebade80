import torch
from samples import Samples, tensor


def _images(random, dtype):
    for channels, largest in ((3, 8), (1, 8), (19, 20)):
        batch = random.choice([[], [1], [2], [2], [0]])
        yield tensor([*batch, channels, *(random.randint(7, largest) for _ in range(2))], dtype)


def _window(random):
    size = [random.randint(1, 4) for _ in range(2)]
    stride = random.choice([[], [1], [random.randint(1, 3) for _ in range(2)]])
    return size, stride, [random.randint(0, taps // 2) for taps in size]


def _coin(random):
    return random.random() < 0.5


def _max(random, dtype):
    for image in _images(random, dtype):
        yield image, *_window(random), [random.randint(1, 2), 1], _coin(random)


def _max_backward(random, dtype):
    for arguments in _max(random, dtype) if dtype.is_floating_point else []:
        maxima, positions = torch.ops.aten.max_pool2d_with_indices(*arguments)
        yield tensor(maxima.shape, dtype), *arguments, positions


def _average(random, dtype):
    for image in _images(random, dtype):
        divisor = random.choice([None, None, 3, -1])
        yield image, *_window(random), _coin(random), _coin(random), divisor


def _adaptive(random, dtype):
    for image in _images(random, dtype) if dtype.is_floating_point else []:
        yield image, [random.randint(1, 12), random.randint(1, 12)]


_PIXEL = torch.zeros(1, 1, 1)
_PAST_THE_IMAGE = (_PIXEL, _PIXEL, [1], [1], [0], [1], False, torch.ones(1, 1, 1).long())

SAMPLES = {
    "aten::_adaptive_avg_pool2d.out": Samples(("adaptive_avg_pool2d",), _adaptive, large=True),
    "aten::avg_pool2d.out": Samples(made=_average, large=True),
    "aten::max_pool2d_with_indices.out": Samples(("max_pool2d",), _max, large=True),
    "aten::max_pool2d_with_indices_backward.grad_input": Samples(
        made=_max_backward, refused=((_PAST_THE_IMAGE, _PIXEL, "index 1 is out of range"),)
    ),
}
