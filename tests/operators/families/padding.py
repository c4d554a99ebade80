from functools import partial

from samples import Samples, tensor


def _made(axes, most, random, dtype):
    for largest in (6, 6, [900, 30, 9][axes - 1]):
        sizes = [random.randint(3, largest) for _ in range(axes)]
        amounts = [random.randint(-1, most(size)) for size in sizes[::-1] for _ in range(2)]
        yield tensor([*random.choice([[3], [2, 1], [2, 5], [0, 2]]), *sizes], dtype), amounts


SAMPLES = {
    f"aten::{kind}_pad{axes}d.out": Samples(made=partial(_made, axes, most))
    for kind, most in (("reflection", lambda size: min(size - 1, 5)), ("replication", lambda _: 7))
    for axes in (1, 2, 3)
}
