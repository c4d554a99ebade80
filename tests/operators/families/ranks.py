"""Sorting, and single ranks, at each length that takes another algorithm."""

import torch
from samples import Samples, tensor


def _lines(random, dtype):
    for length in (1, 9, 64, 100, 300, 2000):
        x = tensor((2, length), dtype)
        yield random.choice([x, tensor((2, length), torch.int8).to(dtype)]), random.random() < 0.5


def _sorted(*stable):
    return lambda random, dtype: ((x, *stable, -1, down) for x, down in _lines(random, dtype))


def _check_rank(axis_position, stable_position=None):
    """Eager's choice among equal elements is not defined, unless it sorts stably."""

    def check(arguments, outputs, expected):
        (values, positions), (x, axis) = outputs, (arguments[0], arguments[axis_position])
        torch.testing.assert_close(values, expected[0], rtol=0, atol=0, equal_nan=True)
        assert positions.shape == values.shape
        if stable_position and arguments[stable_position]:
            assert torch.equal(positions, expected[1])
        index = positions if positions.dim() == x.dim() else positions.unsqueeze(axis)
        picked = x.gather(axis, index).view(values.shape)
        torch.testing.assert_close(picked, values, rtol=0, atol=0, equal_nan=True)

    return check


SAMPLES = {
    "aten::kthvalue.values": Samples(check=_check_rank(2)),
    "aten::median.dim_values": Samples(
        made=lambda random, dtype: ((x, 1, keeps) for x, keeps in _lines(random, dtype)),
        check=_check_rank(1),
    ),
    "aten::sort.values": Samples(made=_sorted(), check=_check_rank(1)),
    "aten::sort.values_stable": Samples(made=_sorted(True), check=_check_rank(2, 1)),
}
