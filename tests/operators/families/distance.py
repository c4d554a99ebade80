import math

from samples import Samples, tensor

_POWERS = [0.0, 0.5, 1.0, 2.0, 3.0, math.inf]


def _cross(random, dtype):
    for p in _POWERS if dtype.is_floating_point else []:
        length = random.choice([0, 1, 7, 33])
        left, right = random.choice([([5], [4]), ([2, 1, 24], [3, 20]), ([0], [2, 3])])
        yield tensor([*left, length], dtype), tensor([*right, length], dtype), p, None


def _pairs(random, dtype):
    for p in _POWERS if dtype.is_floating_point else []:
        yield tensor([random.choice([0, 1, 2, 9, 60]), random.choice([0, 1, 21])], dtype), p


SAMPLES = {
    "aten::_cdist_forward.out": Samples(("cdist",), _cross),
    "aten::_pdist_forward.out": Samples(("pdist",), _pairs),
}
