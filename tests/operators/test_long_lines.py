"""The float32 loops, on lines and images that are long enough for each kind of block."""

import math
import random

import pytest
import single_call
import torch
from emulated import execute
from samples import AtenOperator
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves
from tracer import Tracer, assert_threads_change_no_bit, operators_called, trace

import pterun


def seeded(count):
    return pytest.mark.parametrize("pick", range(count), indirect=True)


@pytest.fixture
def pick(request):
    torch.manual_seed(request.param)
    return random.Random(request.param).choice


def widened(value):
    return value.double() if torch.is_tensor(value) and value.is_floating_point() else value


def assert_operator(pick, name, *arguments, bound=1e-5):
    """Against eager in float64, in a random layout."""
    name = f"aten::{name}"
    like, exact = (AtenOperator(name).run(*a) for a in (arguments, map(widened, arguments)))
    like = tuple(like) if isinstance(like, tuple) else like
    file, inputs = single_call.write(name, arguments, like, (), random.Random(pick(range(999))))
    expected = list(exact) if isinstance(exact, tuple) else [exact]
    torch.testing.assert_close(
        execute(file, inputs), expected, rtol=bound, atol=bound, equal_nan=True, check_dtype=False
    )
    if not isinstance(like, tuple) and like.isfinite().all():
        assert_threads_change_no_bit(file, inputs)


def lines(pick):
    shapes = (300, 2, 1), (70, 12, 1), (9, 13, 1), (3, 150, 1), (2, 5, 3), (1, 70, 333), (2, 17, 64)
    x = torch.randn(pick(shapes))
    x.view(-1)[pick(range(x.numel()))] = pick((1.0, math.nan, math.inf, -math.inf))
    return x


@seeded(30)
def test_reductions(pick):
    x, axes = lines(pick), pick(([1], [1], [0, 1], [1, 2], [0, 2]))
    assert_operator(pick, "sum.IntList_out", x, axes, False, None)
    assert_operator(pick, "mean.out", x, axes, True, None)
    assert_operator(pick, "prod.int_out", x / 8 + 1, 1, False, None)
    assert_operator(pick, "cumsum.out", x, 1, None)
    ties = (x * 2).round()
    assert_operator(pick, pick(("amax.out", "amin.out")), ties, axes, False, bound=0)
    assert_operator(pick, pick(("max.dim_max", "min.dim_min")), ties, 1, False, bound=0)
    assert_operator(pick, "argmax.out", ties, None, False, bound=0)


@pytest.mark.parametrize("pick", [0], indirect=True)
def test_one_long_line(pick):
    x = torch.randn(70_001) + 1
    assert_operator(pick, "sum.IntList_out", x, [0], False, None, bound=1e-7)
    x[[9000, 60_000]] = 9
    assert_operator(pick, "argmax.out", x, 0, False, bound=0)


@seeded(24)
def test_softmax(pick):
    assert_operator(pick, pick(("_softmax.out", "_log_softmax.out")), lines(pick) * 9, 1, False)


@seeded(12)
def test_norms_of_images(pick):
    images, channels, pixels = pick(((2, 6, 1024), (1, 70, 515), (3, 40, 7)))
    x, (scale, shift) = torch.randn(images, channels, pixels) + 1000, torch.randn(2, channels)
    assert_operator(
        pick, "native_group_norm.out", x, scale, shift, images, channels, pixels, 2, 0.0
    )
    assert_operator(pick, "_native_batch_norm_legit.no_stats_out", x, scale, shift, True, 0.1, 0.0)


@pytest.mark.parametrize("name", ["log", "log1p", "log2", "log10", "expm1", "sin", "cos", "pow"])
def test_functions_round_correctly(name):
    torch.manual_seed(0)
    everywhere = torch.randint(2**32, (3000,)).int().view(torch.float32)
    edges = torch.tensor([0.0, -0.0, -1, math.inf, -math.inf, 1e-45, math.pi, 710, -710])
    x = torch.cat([everywhere, torch.randn(3000) * 9, edges, 2.0 ** torch.arange(-9, 30)])
    inputs = [x, torch.randn(len(x)).mul(4).round() / 4] if name == "pow" else [x]
    overload = "pow.Tensor_Tensor_out" if name == "pow" else f"{name}.out"
    file, _ = trace(lambda call, *given: call(overload, *given), *inputs)
    actual = execute(file, inputs)[0]
    exact = getattr(torch, name)(*(x.double() for x in inputs)).float()
    torch.testing.assert_close(actual, exact, rtol=2**-23, atol=1e-45, equal_nan=True)
    assert (actual != exact)[~exact.isnan()].sum() <= 2


@seeded(12)
def test_a_chain_compares_and_chooses(pick):
    x, y = torch.randn(2, 3, 101).round()
    x[0, :5], y[0, 3:9] = math.nan, pick((math.nan, math.inf))
    test, function = pick(("ge", "gt", "le", "lt")), pick(("log", "log1p", "sin", "cos"))
    extreme, other = pick(("maximum", "minimum")), pick((y, y[0], torch.tensor(0.0)))

    def chain(call, x, y):
        chosen = call(f"{test}.Tensor_out", *((x, other) if other.dim() else (other, x)))
        first = call(f"{function}.out", x)
        return call("where.self_out", chosen, first, call(f"{extreme}.out", first, y))

    file, expected = trace(chain, x, y)
    torch.testing.assert_close(execute(file, [x, y])[0], expected, equal_nan=True)
    assert operators_called(file, [x, y]) == ["elementwise"]


def hardswish(call, x, _):
    gate = call("clamp.out", call("add.Scalar_out", x, 3, 1), 0, 6)
    return call("div.Scalar_out", call("mul.out", x, gate), 6)


def prelu(call, x, slopes):
    return call("where.self_out", call("gt.Scalar_out", x, 0), x, call("mul.out", slopes, x))


COMMON_CHAINS = {
    "silu": lambda call, x, _: call("mul.out", x, call("sigmoid.out", x)),
    "hardswish": hardswish,
    "prelu": prelu,
}


@pytest.mark.parametrize("length", [1, 37, 2100])
@pytest.mark.parametrize("name", COMMON_CHAINS)
def test_a_chain_with_a_loop_of_its_own_gives_what_any_would(name, length):
    torch.manual_seed(0)
    x, slopes = torch.randn(3, length) * 4, torch.randn(3, 1)
    x[:, 0] = torch.tensor([math.nan, math.inf, -math.inf])
    own, expected = trace(COMMON_CHAINS[name], x, slopes)
    longer, _ = trace(lambda c, *given: c("neg.out", COMMON_CHAINS[name](c, *given)), x, slopes)
    actual, negated = (execute(file, [x, slopes])[0] for file in (own, longer))
    torch.testing.assert_close(actual, expected, equal_nan=True)
    torch.testing.assert_close(actual, -negated, rtol=0, atol=0, equal_nan=True)


@seeded(16)
def test_many_fourier_transforms_are_as_exact_as_their_dtype(pick):
    dtype, bound = pick(
        ((torch.complex64, 4e-8), (torch.complex64, 4e-8), (torch.complex128, 2e-15))
    )
    length, lines, axis = pick((8, 64, 97, 400, 1024, 1430)), pick((1, 5, 9, 37)), pick((0, 1))
    x = torch.randn((length, lines) if axis == 0 else (lines, length), dtype=dtype)
    arguments = [axis], pick((0, 2)), pick((False, True))
    file, _ = trace(lambda call, x: call("_fft_c2c.out", x, *arguments), x)
    exact = torch._fft_c2c(x.to(torch.complex128), *arguments)
    assert (execute(file, [x])[0] - exact).norm() < bound * exact.norm()


@seeded(12)
def test_a_convolution_of_an_image_one_pixel_wide(pick):
    axes, groups = pick((2, 3)), pick((1, 6, 24))
    x, bias = torch.randn(2, 24, 40, *[1] * (axes - 1)), torch.randn(24)
    weight = torch.randn(24, 24 // groups, pick((1, 5)), *[1] * (axes - 1))
    steps = [[first, *[rest] * (axes - 1)] for first, rest in ((pick((1, 3)), 1), (4, 0), (2, 1))]
    arguments = weight, bias, *steps, False, [0] * axes, groups
    file, expected = trace(lambda call, x: call("convolution.out", x, *arguments), x)
    torch.testing.assert_close(execute(file, [x])[0], expected, rtol=1e-5, atol=2e-5)


@seeded(8)
def test_short_rows_that_broadcast(pick):
    dtype, length = pick((torch.float32, torch.float16, torch.int32)), pick((2, 3, 8))
    a, b = ((torch.randn(shape) * 9).to(dtype) for shape in ((37, 1, length), (1, 150, length)))
    assert_operator(pick, "maximum.out", a, b, bound=0)

    def chain(call, a, b):
        return call("relu.out", call("sub.out", a, b, 1))

    file, expected = trace(chain, a, b)
    torch.testing.assert_close(execute(file, [a, b])[0], expected)


@seeded(24)
def test_a_chain_reads_inputs_that_broadcast_where_they_lie(pick):
    sizes = pick(((2, 32, 15, 11), (3, 48, 1, 130), (1, 150, 7, 19)))
    a, b, c = (torch.randn([pick((size, size, 1)) for size in sizes]) for _ in range(3))
    a = pick((a, torch.randn(sizes)))
    order, name, is_alone = pick(([0, 1, 2, 3], [0, 3, 1, 2])), pick(("mul", "add")), pick((0, 1))
    a = a.permute(torch.tensor(order).argsort().tolist()).contiguous()

    def chain(call, a, b, c):
        operands = call("permute_copy.out", a, order), b
        x = call(f"{name}.out", *operands[:: 1 if sizes[0] > 1 else -1], *[1] * (name == "add"))
        return x if is_alone else call("maximum.out", c, x)

    file, expected = trace(chain, a, b, c)
    assert torch.equal(execute(file, [a, b, c])[0], expected)
    assert_threads_change_no_bit(file, [a, b, c])


def test_silu_is_as_exact_as_its_two_calls_in_eager():
    ends = torch.tensor([-1e30, -104, -90, 0, 1e-30, 90, 1e30, 3e38])
    x = torch.cat([torch.linspace(-88.7, 30, 40_001), ends])
    file, eager = trace(COMMON_CHAINS["silu"], x, x[:1])
    exact = F.silu(x.double())
    errors = [
        ((y - exact) / exact)[:40_001].abs().max() for y in (execute(file, [x, x[:1]])[0], eager)
    ]
    assert errors[0] <= errors[1]
    assert torch.equal(execute(file, [x, x[:1]])[0][-8:], eager[-8:])


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_is_exact_to_a_few_units_of_its_input(approximate):
    x = torch.linspace(-12, 12, 40_001)
    x = torch.cat([x, torch.tensor([-1e30, -1e-30, 1e-30, 1e12, math.nan])])
    file, _ = trace(lambda call, x: call("gelu.out", x, approximate), x)
    errors = execute(file, [x])[0] - F.gelu(x.double(), approximate=approximate)
    assert (errors[:-1].abs() <= 4e-7 * x[:-1].abs()).all()
    assert errors[-1].isnan()


@seeded(16)
def test_gathers_and_scatters_of_runs(pick):
    x, length = torch.randn(3, 4, 90), pick((8, 40, 70))
    frames = torch.randint(90 - length, (pick((1, 5)), 1)) + torch.arange(length)
    frames[-1, pick((0, 3, -1))] += pick((0, 0, 1))  # Then one is not a run.
    indices = [None, pick((None, torch.randint(4, (len(frames), 1)))), frames]
    gathered = torch.ops.aten.index(x, indices)
    actual = single_call.run("aten::index.Tensor_out", (x, indices), gathered, seed=pick(range(99)))
    assert torch.equal(actual[0], gathered)
    summed = torch.ops.aten.index_put(x, indices, gathered, True)
    actual = single_call.run("aten::index_put.out", (x, indices, gathered, True), summed, seed=0)
    torch.testing.assert_close(actual[0], summed)


@seeded(16)
def test_a_long_list_of_positions_along_one_or_two_lines(pick):
    x = torch.randn(*pick(((), (1, 1), (2,))), 700).to(pick((torch.float32, torch.float16)))
    positions = (699 - (699 - torch.arange(-9, 730).abs()).abs()) - pick((0, 0, 700, 300))
    positions[pick((0, 128, 129, 255, 300))] = 5
    indices = [None] * (x.dim() - 1) + [positions]
    expected = x[..., positions]
    actual = single_call.run("aten::index.Tensor_out", (x, indices), expected, seed=pick(range(99)))
    assert torch.equal(actual[0], expected)


@pytest.mark.parametrize("first", [-701, 573])
def test_a_run_of_positions_that_leaves_its_line_is_refused(first):
    x, indices = torch.randn(700), [torch.arange(first, first + 128)]
    with pytest.raises(pterun.ExecutionError, match="out of range"):
        single_call.run("aten::index.Tensor_out", (x, indices), x[:128], seed=0)


@pytest.mark.parametrize("width", [5, 70])
@pytest.mark.parametrize("keeps_the_rows", [False, True])
def test_a_reflection_pad_is_one_gather(width, keeps_the_rows):
    x = torch.randn(2, 30, 9, width)
    call, results = Tracer([x], dynamic=False), [x]
    for axis in (2, 3):
        last = x.shape[axis] - 1
        positions = last - (last - torch.arange(-3, last + 3).abs()).abs()
        call.ids[positions] = call.writer.tensor(positions, constant=True)
        indices = [positions if other == axis else None for other in range(4)]
        result = results[-1].index_select(axis, positions)
        results.append(call.write("aten::index.Tensor_out", (results[-1], indices), result))
    file = call.finish(results[2 - keeps_the_rows :])
    assert torch.equal(execute(file, [x])[-1], F.pad(x, (3, 2, 3, 2), "reflect"))
    assert operators_called(file, [x]).count("index.Tensor_out") == 1 + keeps_the_rows


@seeded(16)
def test_gathers_of_near_and_far_elements(pick):
    x = torch.randn(2, pick((1, 9)), 5, pick((3, 16, 70)))
    width = x.shape[-1]
    steps = torch.arange(53)
    columns = pick((steps // 3, steps, -1 - steps, torch.randint(70, (53,)))) % width
    rows = pick((torch.randint(-5, 5, (4, 1)), torch.randint(5, (4, 53)), None))
    indices = [None, None, rows, columns]
    expected = torch.ops.aten.index(x, indices)
    seed = pick(range(999))
    actual = single_call.run("aten::index.Tensor_out", (x, indices), expected, seed=seed)
    assert torch.equal(actual[0], expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64], ids=str)
@seeded(6)
def test_products_that_are_not_packed(dtype, pick):
    rows, depth, columns = pick((1, 7, 200)), pick((1, 5, 800)), pick((1, 32, 45))
    a, b = (
        torch.randint(-99, 99, shape).to(dtype) for shape in ((2, rows, depth), (2, depth, columns))
    )
    assert_operator(pick, "bmm.out", a * (2**50 if dtype == torch.int64 else 1), b, bound=0)


@seeded(8)
def test_resizing_wide_images(pick):
    x = torch.rand(1, pick((1, 3, 9)), 19, 40)
    sizes = [pick((7, 50)), pick((11, 600))]
    assert_operator(pick, "upsample_bilinear2d.vec_out", x, sizes, False, None)
    assert_operator(pick, "_upsample_bilinear2d_aa.out", x, sizes, False, None, None)


@seeded(12)
def test_pooling_without_positions(pick):
    axes = pick((2, 3))
    x = torch.randn(2, pick((1, 20, 70)), *[7] * axes)
    x.view(-1)[::97] = math.nan
    window = [pick((2, 3))] * axes, [pick((1, 2))] * axes, [pick((0, 1))] * axes, [1] * axes, True

    def function(call, x):
        return call("neg.out", call(f"max_pool{axes}d_with_indices.out", x, *window)[0])

    file, expected = trace(function, x)
    torch.testing.assert_close(execute(file, [x])[0], expected, rtol=0, atol=0, equal_nan=True)


@seeded(40)
def test_convolutions_with_few_outputs_in_a_group(pick):
    inputs, outputs, groups = pick(
        ((1, 1, 1), (5, 2, 1), (2, 7, 1), (1, 1, 3), (1, 2, 19), (2, 2, 5), (3, 4, 6), (8, 8, 3))
    )
    sizes = pick(((90,), (5, 21), (4, 70), (3, 4, 17), (530,)))
    taps = [pick((1, 3)) for _ in sizes]
    geometry = [[pick(choices) for _ in sizes] for choices in ((1, 1, 2), (0, 1, 2))] + [[1]]
    geometry[2] = [1] * (len(sizes) - 1) + [pick((1, 2))]
    x, bias = torch.randn(2, inputs * groups, *sizes), torch.randn(outputs * groups)
    x[0, 0].view(-1)[7] = math.nan  # It must stay in its group.
    weight = torch.randn(outputs * groups, inputs, *taps)
    convolve = getattr(F, f"conv{len(sizes)}d")
    residual = torch.randn_like(convolve(x, weight, bias, *geometry, groups))

    def function(call, x, residual):
        y = call("convolution.out", x, weight, bias, *geometry, False, [0], groups)
        return call("tanh.out", call("add.out", y, residual, 1))

    file, _ = trace(function, x, residual)
    exact = convolve(x.double(), weight.double(), bias.double(), *geometry, groups) + residual
    actual = execute(file, [x, residual])[0]
    torch.testing.assert_close(actual, exact.tanh().float(), equal_nan=True)
    assert_threads_change_no_bit(file, [x.nan_to_num(), residual])


@seeded(10)
def test_transforms_of_many_lines_keep_them_apart(pick):
    length = pick((2, 6, 34, 60, 75, 256))
    x = torch.randn(21, length)
    x[3, 1] = math.nan
    spectrum = torch.fft.rfft(x.double()).to(torch.complex64)
    (actual,) = single_call.run("aten::_fft_r2c.out", (x, [1], 0, True), spectrum, seed=None)
    (again,) = single_call.run("aten::_fft_c2r.out", (actual, [1], 2, length), x, seed=None)
    others = torch.arange(21) != 3
    torch.testing.assert_close(actual[others], spectrum[others], rtol=2e-7, atol=1e-12)
    torch.testing.assert_close(again[others], x[others])


@seeded(16)
def test_products_with_few_columns(pick):
    x, weight = torch.randn(pick((32, 150)), pick((64, 101))), torch.randn(pick((1, 3, 4)), 101)
    weight, bias = weight[:, : x.shape[1]].contiguous(), torch.randn(len(weight))
    residual = torch.randn(len(x), len(weight))

    def packed(call, x):
        return call("relu.out", call("add.out", call("linear.out", x, weight, bias), residual, 1))

    file, expected = trace(packed, x)
    torch.testing.assert_close(execute(file, [x])[0], expected, rtol=1e-5, atol=2e-5)
    assert_operator(pick, "mm.out", x, weight.T)
    depth = pick((1, 3, 4))
    assert_operator(pick, "bmm.out", torch.randn(900, 4, depth), torch.randn(900, depth, 3))


@pytest.mark.parametrize("length", [2, 3, 4])
def test_the_softmax_of_many_short_rows(length):
    x = torch.randn(300, length)
    file, expected = trace(lambda call, x: call("_softmax.out", x, 1, False), x)
    torch.testing.assert_close(execute(file, [x])[0], expected)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float32], ids=str)
def test_colour_planes_become_pixels(dtype):
    x = torch.randint(99, (2, 3, 67, 101)).to(dtype)
    file, expected = trace(lambda call, x: call("permute_copy.out", x, [0, 2, 3, 1]), x)
    assert torch.equal(execute(file, [x])[0], expected)


@seeded(40)
def test_depthwise_convolutions_of_any_width(pick):
    axes, channels, taps = pick((1, 2, 2, 3)), pick((9, 16, 35)), pick((3, 5, 7))
    sizes = [pick((3, 11)) for _ in range(axes - 1)] + [pick((7, 8, 14, 17, 30))]
    weight = torch.randn(channels, 1, *[pick((1, 3)) for _ in sizes[1:]], taps)
    strides, paddings = [pick((1, 2)) for _ in sizes], [pick((0, 1, 4)) for _ in sizes]
    geometry = strides, paddings, [1], False, [0], channels
    x, bias = torch.randn(2, channels, *sizes), torch.randn(channels)
    x.view(-1)[pick(range(x.numel()))] = pick((0, math.nan))
    assert_operator(pick, "convolution.out", x, weight, bias, *geometry)


@seeded(12)
def test_windows_of_many_shallow_taps(pick):
    taps, channels = pick(((16, 16), (14, 14), (9, 11), (2, 70))), pick((1, 3, 8))
    x, weight = torch.randn(2, channels, 40, 150), torch.randn(20, channels, *taps) / 9
    geometry = pick((list(taps), [7, 13])), [pick((0, 3)), pick((0, 2))], [1], False, [0], 1
    assert_operator(pick, "convolution.out", x, weight, None, *geometry)


@seeded(40)
def test_turned_copies(pick):
    dtype = pick((torch.int8, torch.float16, torch.float32, torch.int64))
    shapes = (2, 70, 9, 17), (1, 16, 64, 5), (3, 3, 40, 130), (1, 91, 3, 39), (1, 1024, 1, 1024)
    x = torch.randint(99, pick(shapes)).to(dtype)
    order = pick(([0, 2, 3, 1], [0, 3, 1, 2], [3, 2, 1, 0], [1, 0, 3, 2]))
    file, expected = trace(lambda call, x: call("permute_copy.out", x, order), x)
    assert torch.equal(execute(file, [x])[0], expected)


@pytest.mark.parametrize("lengths", [(11, 23), (2, 23), (6, 1)], ids=str)
@pytest.mark.parametrize("keeps_a_term", [False, True])
def test_a_resizing_by_gathers_goes_along_one_axis_at_a_time(lengths, keeps_a_term):
    torch.manual_seed(0)
    x = torch.randn(2, 3, 6, 9)
    rows = [(torch.randint(-6, 6, (lengths[0], 1)), torch.rand(lengths[0], 1)) for _ in range(3)]
    columns = [(torch.randint(9, lengths[1:]), torch.rand(lengths[1])) for _ in range(3)]
    call, terms = Tracer([x], dynamic=False), []
    for constant in tree_leaves([rows, columns]):
        call.ids[constant] = call.writer.tensor(constant, constant=True)

    def blend(parts):
        terms.extend(call("mul.out", *part) for part in parts)
        return call("add.out", call("add.out", terms[-3], terms[-2], 1), terms[-1], 1)

    def gather(y, i):
        return call.write("aten::index.Tensor_out", (x, [None, None, y, i]), x[:, :, y, i])

    result = blend([(blend([(gather(y, i), w) for i, w in columns]), v) for y, v in rows])
    expected = [result, *terms[:keeps_a_term]]
    file = call.finish(expected)
    torch.testing.assert_close(execute(file, [x]), expected, rtol=0, atol=0)
    if lengths == (11, 23):
        assert operators_called(file, [x]).count("index.Tensor_out") == 6 + keeps_a_term


def test_a_prelu_is_one_step():
    x, slopes = torch.randn(2, 5, 70), torch.randn(5, 1)
    x[0, 0, :2] = torch.tensor([math.nan, -math.inf])

    def function(call, x):
        x = call("neg.out", x)
        return call("where.self_out", call("gt.Scalar_out", x, 0), x, call("mul.out", slopes, x))

    file, expected = trace(function, x)
    torch.testing.assert_close(execute(file, [x])[0], expected, rtol=0, atol=0, equal_nan=True)
    assert operators_called(file, [x]) == ["neg.out", "elementwise"]


@pytest.mark.parametrize("mode", [0, 1, 2])
def test_long_bags_as_the_exporter_writes_them(mode):
    torch.manual_seed(0)
    table, indices, starts = (
        torch.randn(50, 70) - 9,
        torch.randint(50, (200,)),
        torch.tensor([0, 3]),
    )

    def function(call, indices):
        return call(
            "neg.out",
            call("_embedding_bag.out", table, indices, starts, False, mode, False, None, False, 7)[
                0
            ],
        )

    file, expected = trace(function, indices)
    torch.testing.assert_close(execute(file, [indices])[0], expected)


@seeded(16)
def test_the_mean_of_a_large_image(pick):
    x = torch.randn(pick((1, 3)), pick((67, 90)), 70, pick((15, 32, 256, 257))) + 1
    name, keeps_axes = pick(("mean.out", "sum.IntList_out")), pick((False, True))
    file, _ = trace(lambda call, x: call(name, x, [1, 2], keeps_axes, None), x)
    exact = AtenOperator(f"aten::{name}").run(x.double(), [1, 2], keeps_axes, None)
    torch.testing.assert_close(execute(file, [x])[0], exact.float(), rtol=2e-7, atol=0)
    assert_threads_change_no_bit(file, [x])


@seeded(20)
def test_the_maxima_of_int8_images(pick):
    shape = 2, pick((1, 15, 64, 150)), pick((4, 9)), pick((5, 70))
    x = torch.randint(-128, pick((-100, 128)), shape, dtype=torch.int8)
    if pick((False, True)):
        x = x.contiguous(memory_format=torch.channels_last)
    window = [pick((2, 3))] * 2, [pick((1, 2))] * 2, [pick((0, 1))] * 2, [1, pick((1, 2))], True
    maxima, positions = torch.ops.aten.max_pool2d_with_indices(x.float(), *window)
    call, results = Tracer([x]), (maxima.to(torch.int8), positions)
    expected, _ = call.write("aten::max_pool2d_with_indices.out", (x, *window), results)
    assert torch.equal(execute(call.finish([expected]), [x])[0], expected)


@seeded(12)
def test_products_with_next_to_no_depth(pick):
    batches, rows, depth, columns = pick((1, 3)), pick((1, 70)), pick((1, 2, 3)), pick((256, 301))
    left, right = torch.randn(batches, rows, depth), torch.randn(batches, depth, columns)
    assert_operator(pick, "bmm.out", left, right)
    assert_operator(pick, "mm.out", left[0], right[0])
