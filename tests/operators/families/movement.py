"""Views, copies and rearrangements."""

import torch
from samples import DTYPES, Samples, Typed, tensor


def calls(*cases, **options):
    """Each case is a shape and then the other arguments."""

    def made(random, dtype):
        chosen = cases if dtype == torch.float32 else random.sample(cases, min(len(cases), 2))
        return ((tensor(shape, dtype), *rest) for shape, *rest in chosen)

    return Samples(made=made, **options)


def identity(*tail):
    shapes = [(), (0, 2), (2, 3, 4, 5)]
    return calls(*[(shape, *tail) for shape in shapes], reference=lambda x, *_: x)


def castable(shape, dtype, to):
    """A float that is out of an integer dtype's range has no defined result in it."""
    return tensor(shape, dtype, 0 if to == torch.uint8 else -9)


def casts(random, dtype):
    return (Typed((castable((2, 3, 4), dtype, to), False, None), to) for to in DTYPES)


def cast(x, non_blocking, layout, dtype=None):
    return x.to(dtype)


def copies(random, dtype):
    for shape in [(2, 3, 4), (3, 1), ()]:
        yield tensor((2, 3, 4), dtype), castable(shape, random.choice(DTYPES), dtype), False


def pixel_unshuffle(x, factor):
    """Eager returns an empty input unchanged, but the exporter declares the unshuffled shape."""
    if x.numel() > 0:
        return torch.pixel_unshuffle(x, factor)
    return x.new_empty(torch.pixel_unshuffle(x.to("meta"), factor).shape)


def mixed_parts(random, dtype):
    yield [tensor((2, 3), dtype), tensor((2, 3), random.choice(DTYPES))], random.choice([0, 1, -1])


MATRIX = torch.zeros(3, 4)

SAMPLES = {
    "aten::_to_copy.out": Samples(made=casts, reference=cast, finite=True),
    "aten::alias_copy.out": identity(),
    "aten::as_strided_copy.out": calls(
        ((3, 4), [2, 2], [5, 1], 3),
        ((2, 3, 4), [5, 4, 2], [4, 1, 0], None),
        ((3, 4), [], [], 11),
        ((3, 4), [0, 9], [99, 99], 0),
        reference=lambda x, *arguments: x.contiguous().as_strided(*arguments),
        row_major=True,  # test_strides.py has the other layouts.
        refused=(((MATRIX, [3, 4], [4, 1], 1), MATRIX, "does not lie within shape [3, 4]"),),
    ),
    "aten::cat.out": Samples(made=mixed_parts),
    "aten::copy.out": Samples(made=copies, finite=True),
    "aten::copy_": Samples(made=copies, finite=True, mutates=(0,)),
    "aten::detach_copy.out": identity(),
    "aten::flip.out": calls(((20, 30, 3), [0, 2]), ((128, 128), [1]), ((), [0]), ((0, 2), [0, 1])),
    "aten::lift_fresh_copy.out": identity(),
    "aten::pixel_shuffle.out": calls(((2, 18, 4, 5), 3), ((8, 1, 1), 2), ((2, 0, 4, 2, 2), 2)),
    "aten::pixel_unshuffle.out": calls(
        ((2, 2, 6, 9), 3), ((1, 2, 2), 2), ((2, 0, 4, 2, 2), 2), reference=pixel_unshuffle
    ),
    "aten::repeat.out": calls(((2, 3), [5, 1, 7]), ((1,) * 15 + (2,), [1] * 13 + [3] * 3)),
    "aten::roll.out": calls(((3, 4, 5), [1, -7, 2**40, 1], [0, 1, 2, 0]), ((3, 4), [-5], [])),
    "aten::split_copy.Tensor_out": calls(((7, 2), 3, 0), ((2, 0), 0, 1), ((2, 3), 2**40, -1)),
    "aten::stack.out": Samples(made=mixed_parts),
    "aten::tril.out": calls(((4, 64, 64), -3), ((3, 4), 2**40), ((3, 4), -(2**40)), ((2, 0), 0)),
    "aten::view_as_complex_copy.out": calls(((3, 4, 2),), ((2,),), ((0, 2),)),
    "aten::view_as_real_copy.out": calls(((2, 3, 4),), ((),)),
    "dim_order_ops::_clone_dim_order.out": identity(False, None),
    "dim_order_ops::_to_dim_order_copy.out": Samples(made=casts, reference=cast, finite=True),
    "et_copy::_d2h_copy.out": identity(),
    "et_copy::_h2d_copy.out": identity(),
    # Later rows need a loop, which the program "loop" in tests/fixtures has.
    "executorch_prim::et_copy_index.tensor": calls(
        ((2, 3), 0), ((), 0), reference=lambda row, index: row[None]
    ),
    "executorch_prim::et_view.default": calls(
        ((2, 3, 4), [6, -1]), ((2, 3, 4), [4, 3, 2]), ((1,), []), reference=torch.reshape
    ),
}
