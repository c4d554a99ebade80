"""Indexing by integers and by masks."""

import torch
from samples import Samples, tensor

SHAPE = (4, 5, 6)


def mask(shape, count, dtype=torch.bool):
    return (torch.randperm(torch.Size(shape).numel()) < count).view(shape).to(dtype)


def positions(shape, size, dtype=torch.int64):
    """They are all different, since eager's winner among duplicates is not defined."""
    chosen = torch.randperm(size)[: torch.Size(shape).numel()].view(shape)
    return (chosen - size * torch.randint(2, shape)).to(dtype)


def index_lists(random, dtype):
    lists = [
        [mask(SHAPE, 17)],
        [mask((4,), 2, torch.uint8)],
        [None, mask((5, 6), 9)],
        [mask((4, 5), 0)],
        [mask((4,), 3), None, mask((6,), 3)],
        [mask((4,), 1), mask((5, 6), 4)],
        [mask((4, 5), 3), positions((2, 1), 6)],
        [positions((2, 2), 4), None, mask((6,), 1)],
        [None, None, positions((2,), 6, torch.int32)],
        [positions((), 4), positions((3,), 5)],
        [positions((2, 1), 4), None, positions((3,), 6)],
    ]
    return lists if dtype == torch.float32 else random.sample(lists, 3)


def indexed(random, dtype):
    return ((tensor(SHAPE, dtype), indices) for indices in index_lists(random, dtype))


def puts(random, dtype):
    for x, indices in indexed(random, dtype):
        whole = torch.ops.aten.index(x, indices).shape
        values = tensor(random.choice([whole, whole, whole[-1:], ()]), dtype)
        yield x, indices, values, random.random() < 0.5
    yield tensor((3, 4), dtype), [torch.tensor([0, 2, 0, -3])], tensor((4, 4), dtype), True


def scatters(values):
    def made(random, dtype):
        index = torch.rand(5, 3).argsort(0)[:4].to(random.choice([torch.int64, torch.int32]))
        yield tensor((5, 4), dtype), 0, index, values(dtype)

    return Samples(made=made)


def reductions(random, dtype):
    for way in ("sum", "prod", "mean", "amax", "amin"):
        index = random.choice([torch.randint(5, (6, 3)), torch.randint(5, (6, 1)).expand(6, 3)])
        x, source = tensor((5, 4), dtype, -2, 3), tensor((6, 5), dtype, -2, 3)
        yield x, 0, index, source, way, random.random() < 0.5


def bags(random, dtype):
    for mode in (0, 0, 1, 2) if dtype.is_floating_point else ():
        table, indices = tensor((7, random.choice([1, 5, 300])), dtype), torch.randint(7, (12,))
        weights = random.choice([tensor((12,), dtype), None]) if mode == 0 else None
        ends, skipped = random.random() < 0.5, random.choice([-1, 3])
        starts = torch.tensor([0, 2, 2, 7, 12][: 4 + ends])
        yield table, indices, starts, False, mode, False, weights, ends, skipped


def repeats(random, dtype):
    if dtype in (torch.int32, torch.int64):
        for counts in ([], [0], [2, 0, 3], [1, 700]):
            yield from ((torch.tensor(counts, dtype=dtype), size) for size in (None, sum(counts)))


def large_masks(random, dtype):
    yield (tensor((128, 128) if dtype == torch.float32 else (3, 4), dtype, 0, 2),)


ROW, PAST_THE_END = torch.zeros(4), torch.tensor([0, 4])
OUT_OF_RANGE = "index 4 is out of range for axis 0 of shape [4]"
BAG_OPTIONS = (False, 0, False, None, False, -1)
BAGS = Samples(
    made=bags,
    # The other results are for the gradient.
    reference=lambda *arguments: torch.ops.aten._embedding_bag(*arguments)[0],
    refused=(
        ((ROW[:, None], PAST_THE_END, PAST_THE_END[:1], *BAG_OPTIONS), ROW[None, :1], "index 4"),
        (
            (ROW[:, None], PAST_THE_END * 0, PAST_THE_END, *BAG_OPTIONS),
            ROW[:2, None],
            "0 to 4 of 2",
        ),
    ),
)

SAMPLES = {
    "aten::_embedding_bag.out": BAGS,
    "aten::_embedding_bag_forward_only.out": BAGS,
    "aten::scatter_reduce.two_out": Samples(made=reductions),
    "aten::index.Tensor_out": Samples(
        made=indexed,
        refused=(
            ((ROW, [PAST_THE_END]), ROW[:2], OUT_OF_RANGE),
            ((ROW, [mask((3,), 2)]), ROW[:2], "a mask has shape [3], but must have shape [4]"),
        ),
    ),
    "aten::index_put.out": Samples(made=puts),
    "aten::index_put_": Samples(
        opinfos=("index_put",),
        made=puts,
        mutates=(0,),
        refused=(((ROW, [mask((4,), 3)], ROW[:2], False), ROW, "does not broadcast to [3]"),),
    ),
    "aten::masked_scatter.out": Samples(
        refused=(
            ((ROW, mask((4,), 3), ROW[:2]), ROW, "3 true elements, but the source has only 2"),
        )
    ),
    "aten::nonzero.out": Samples(made=large_masks),
    "aten::repeat_interleave.Tensor_out": Samples(
        made=repeats, refused=(((torch.tensor([2, -1]), None), PAST_THE_END, "-1 times"),)
    ),
    "aten::scatter.src_out": scatters(lambda dtype: tensor((6, 5), dtype)),
    "aten::scatter.value_out": scatters(lambda dtype: 2.5),
    "aten::scatter_add.out": Samples(refused=(((ROW, 0, PAST_THE_END, ROW), ROW, OUT_OF_RANGE),)),
}
