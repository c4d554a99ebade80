"""as_strided addresses the memory under its input, as in eager, or the file is refused."""

import contextlib
import random

import pytest
import torch
from samples import FULL
from strided_model import StridedModel

import pterun

CONTIGUOUS, CHANNELS_LAST = torch.contiguous_format, torch.channels_last


def refused():
    return pytest.raises(pterun.UnsupportedError, match=r"lay in memory.*x\.flatten\(\) \* 1")


def read_all_memory(model, x):
    return model.view("as_strided", x, [x.untyped_storage().nbytes() // x.itemsize], [1], 0)


def transposed(*sizes):
    model = StridedModel(torch.rand(*sizes) + 0.25)
    return model, model.view("permute", model.input, [*range(len(sizes))][::-1])


def a_view(model, x, generator):
    axis, other = (generator.randrange(x.dim()) for _ in range(2))
    merged = [*x.shape[:axis], -1, *x.shape[axis + 2 :]]
    halved = [*x.shape[:axis], 2, -1, *x.shape[axis + 1 :]]
    start, end = generator.choice([None, 1, -2]), generator.choice([None, -1])
    name, *arguments = generator.choice(
        [
            *[("permute", generator.sample(range(x.dim()), x.dim()))] * 4,
            *[("slice", axis, start, end, generator.choice([1, 1, 2]))] * 2,
            ("select", axis, generator.choice([0, 1, -1])),
            ("view", merged),
            ("view", halved),
            ("unsqueeze", axis),
            ("squeeze", [axis]),
            ("diagonal", generator.choice([-1, 0, 1]), axis, other),
            ("split_with_sizes", [1, x.shape[axis] - 1], axis),
            ("unbind", axis),
        ]
    )
    result = model.view(name, x, *arguments)
    return result[-1] if isinstance(result, list) else result


def a_decided_result(model, x, generator):
    """Of an operator whose result has a layout that the file decides."""
    axis = generator.randrange(x.dim())
    name, *arguments = generator.choice(
        [
            ("mul.Scalar_out", x, 2),
            ("add.out", x, torch.randn(x.shape), 1),
            ("add.out", torch.randn(x.shape), x, 1),
            ("mul.out", torch.randn(x.shape[-1]), x),
            ("clone.out", x, generator.choice([None, CONTIGUOUS])),
            ("_softmax.out", x, axis, False),
            ("sum.IntList_out", x, [axis], generator.random() < 0.5, None),
        ]
    )
    return model.call(name, *arguments)


def any_step(model, x, generator):
    axis, channels = generator.randrange(x.dim()), x.shape[min(1, x.dim() - 1)]
    ones = [1] * max(x.dim() - 2, 1)
    zeros, weight = [0] * len(ones), torch.randn(3, channels, *ones)
    broadcast = torch.randn([generator.choice([1, size]) for size in x.shape])
    steps = [
        lambda: model.clone(x),
        lambda: model.clone(x, CONTIGUOUS),
        lambda: model.view("expand", x, [2, *x.shape], False),
        lambda: model.view("unfold", x, axis, 2, 1),
        lambda: model.view("as_strided", x, [2, 2], [2, 1], generator.choice([None, 1])),
        lambda: model.call("add.out", broadcast, x, 1),
        lambda: model.call("where.self_out", broadcast > 0, x, broadcast),
        lambda: model.call("cat.out", [x, x], axis),
        lambda: model.call("constant_pad_nd.out", x, [1, 0], 0),
        lambda: model.call("convolution.out", x, weight, None, ones, zeros, ones, False, zeros, 1),
        lambda: model.call("avg_pool2d.out", x, [1, 1], [], [0, 0], False, True, None),
        lambda: model.call("slice_scatter.out", x, x.detach() * 2, axis, None, None, 1),
        lambda: model.call("cumsum.out", x, axis, None),
        lambda: model.call("flip.out", x, [axis]),
        lambda: a_decided_result(model, x, generator),
    ]
    return generator.choice(steps)()


def random_model(seed, step):
    """A few views and steps, and then an as_strided that may reach any of the memory."""
    generator = random.Random(seed)
    torch.manual_seed(seed)
    x = torch.randn([generator.choice([1, 2, 3, 4, 4]) for _ in range(generator.randint(2, 4))])
    x = x.clone(memory_format=CHANNELS_LAST) if x.dim() == 4 and seed % 2 else x
    model = StridedModel(x, dynamic=seed % 3 == 0)
    for _ in range(generator.randint(1, 8)):
        with contextlib.suppress(RuntimeError, IndexError, ValueError):
            result = (a_view if generator.random() < 0.6 else step)(model, x, generator)
            x = result if result.numel() > 1 else x
    offset = generator.choice([None, None, 0])
    room = x.untyped_storage().nbytes() // 4 - (x.storage_offset() if offset is None else 0)
    return model, model.view("as_strided", x, [generator.randint(1, room)], [1], offset)


def test_what_the_file_decides_is_right():
    for seed in range(5000 if FULL else 300):
        model, output = random_model(seed, a_decided_result)
        model.check(output)


def test_all_else_is_right_or_refused():
    count, refusals = 5000 if FULL else 400, []
    for seed in range(count):
        model, output = random_model(seed, any_step)
        try:
            model.check(output)
        except pterun.UnsupportedError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < count / 4
    assert all("lay in memory" in message for message in refusals)


def test_the_result_of_each_operator_on_a_permuted_tensor():
    """Every operator that takes the tensor alone, or twice."""
    right = set()
    for name in pterun.Runtime.get().operator_registry.operator_names:
        short = name.removeprefix("aten::")
        if short == name or "_copy" in name or not name.endswith("out"):
            continue
        for count in (1, 2):
            model, x = transposed(2, 3, 4)
            try:
                result = model.call(short, *[x] * count)
            except (RuntimeError, ValueError, IndexError):
                continue
            output = read_all_memory(model, result)
            with contextlib.suppress(pterun.UnsupportedError):
                actual = model.load(output).execute([model.input])[0]
                torch.testing.assert_close(actual, output, equal_nan=True, msg=name)
                right.add(short)
    assert right >= {"relu.out", "mul.out", "isinf.out", "pow.Tensor_Tensor_out", "eq.Tensor_out"}


@pytest.mark.parametrize("layout", [torch.preserve_format, CONTIGUOUS])
def test_a_copy_that_may_have_kept_a_permutation_is_refused(layout):
    model, x = transposed(3, 4)
    with refused():
        model.load(model.view("as_strided", model.clone(x, layout), [2, 3], [3, 1], None))


def test_a_view_shows_that_the_copy_was_contiguous():
    model, x = transposed(2, 3, 4)
    model.check(read_all_memory(model, model.view("view", model.clone(x, CONTIGUOUS), [12, 2])))


@pytest.mark.parametrize("layout", [torch.preserve_format, CONTIGUOUS])
def test_windows_show_the_layout_that_their_strides_came_from(layout):
    model, x = transposed(10, 3)
    x = model.clone(x, layout)
    channel, sample = x.stride()
    model.check(model.view("as_strided", x, [3, 4, 4], [channel, 2 * sample, sample], None))


@pytest.mark.parametrize("layout", [torch.preserve_format, CONTIGUOUS])
@pytest.mark.parametrize("sizes", [(3, 4), (2, 1, 3, 4), (2, 3, 4, 5)])
def test_an_empty_tensor_that_may_be_like_a_permuted_one_is_refused(sizes, layout):
    model, x = transposed(*sizes)
    filled = model.call("copy.out", model.empty_like(x, layout), x, False)
    with refused():
        model.load(read_all_memory(model, filled))


@pytest.mark.parametrize("layout", [torch.preserve_format, CONTIGUOUS])
def test_windows_show_the_layout_of_an_empty_tensor(layout):
    model, x = transposed(10, 3, 2)
    x = model.call("copy.out", model.empty_like(x, layout), x, False)
    strides = [*x.stride()[:2], 2 * x.stride(2), x.stride(2)]
    model.check(model.view("as_strided", x, [2, 3, 4, 4], strides, None))


def test_a_1d_convolution_may_give_channels_last_for_one_channel():
    model = StridedModel(torch.randn(2, 2))
    x, weight = model.view("unfold", model.input, 1, 2, 1), torch.randn(3, 1, 1)
    result = model.call("convolution.out", x, weight, None, [1], [0], [1], False, [0], 1)
    with refused():
        model.load(read_all_memory(model, result))


def test_the_advice_of_the_refusal_works():
    model, x = transposed(3, 4)
    flat = model.view("view", model.clone(model.call("flip.out", x, [0]), CONTIGUOUS), [12])
    model.check(model.view("as_strided", model.call("mul.Scalar_out", flat, 1), [2, 3], [3, 1], 1))


def test_a_view_of_memory_that_changed_since_is_refused():
    model = StridedModel(torch.randn(3, 4))
    part = model.view("slice", model.input, 1, 1, 3, 1)
    writer, changed = model.writer, model.ids[model.input]
    zeros = writer.tensor(torch.zeros(3, 4), constant=True)
    writer.call("aten::copy_", [changed, zeros, writer.value(False, None), changed])
    with refused():
        model.load(read_all_memory(model, part))
