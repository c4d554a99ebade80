"""The passes that leave convolutions and linear layers less arithmetic to do."""

import math

import pytest
import torch
from emulated import execute
from single_call import write
from tracer import Tracer, assert_near, operators_called, seeded

import pterun

NORM = "_native_batch_norm_legit_no_training.out"
POINTWISE = [1], [0], [1], False, [0], 1
NO_DATA = [math.nan, torch.finfo().min]


def convolve(call, x, outputs, taps=1, stride=1, dilation=1, groups=1, padding=None, size=1):
    axes = x.dim() - 2
    taps = [taps] * axes if isinstance(taps, int) else taps
    weight = torch.randn(outputs, x.shape[1] // groups, *taps)
    weight *= size / weight[0].numel() ** 0.5
    padding = [dilation * (n // 2) for n in taps] if padding is None else padding
    bias = torch.randn(outputs) if torch.rand(1) < 0.5 else None
    geometry = [stride], padding, [dilation], False, [0], groups
    return call("convolution.out", x, weight, bias, *geometry)


def norm(call, x):
    weight, bias, mean = torch.randn(3, x.shape[1])
    return call(NORM, x, weight, bias, mean, torch.rand(x.shape[1]) + 0.2, 0.1, 1e-5)[0]


def per_channel(x):
    return torch.randn(x.shape[1], *[1] * (x.dim() - 2))


SCALINGS = [
    norm,
    lambda call, x: call("mul.out", x, per_channel(x)),
    lambda call, x: call("mul.out", per_channel(x)[None], x),
    lambda call, x: call("add.out", per_channel(x), x, 1),
    lambda call, x: call("sub.out", x, per_channel(x), 1),
    lambda call, x: call("sub.out", per_channel(x), x, 1),
    lambda call, x: call("mul.Scalar_out", x, 0.2),
    lambda call, x: call("add.out", x, torch.tensor([1.5]), 1),
    lambda call, x: call("rsub.Scalar_out", x, 3, 1),
    lambda call, x: call("neg.out", x),
]


def check(function, *inputs, dynamic=False):
    """Holds it to eager's result, and gives the operators that ran."""
    call = Tracer(inputs, dynamic)
    expected = function(call, *inputs)
    file = call.finish()
    actual = execute(file, inputs)[0]
    assert torch.equal(actual.isnan(), expected.isnan())
    assert_near(actual.nan_to_num(0, math.inf), expected.nan_to_num(0, math.inf), 2e-5)
    return operators_called(file, inputs)


@seeded(30)
def test_a_convolution_takes_in_the_scalings_after_it(pick):
    x = torch.randn(2, 6, *pick(((9,), (5, 6), (3, 4, 5))))

    def function(call, x):
        y = convolve(call, x, 6, pick((1, 3)), groups=pick((1, 2, 6)), dilation=2)
        for _ in range(pick((1, 2, 4))):
            y = pick(SCALINGS)(call, y)
        return call("relu.out", y)

    assert check(function, x, dynamic=pick((True, False))) == ["convolution"]


@pytest.mark.parametrize("shape", [(6,), (6, 1), (6, 1, 1, 1), (1, 1, 6, 1, 1), (6, 6, 1)], ids=str)
def test_a_constant_along_another_axis_is_no_scaling(shape):
    def function(call, x):
        return call("mul.out", convolve(call, x, 6), torch.randn(shape))

    assert len(check(function, torch.randn(6, 6, 6, 6))) == 2


@pytest.mark.parametrize(
    ("value", "steps"),
    [
        (2.0**-120, [("mul", 2.0**90), ("mul", 2.0**90)]),
        (2.0**-120, [("mul", math.inf)]),
        (2.0**120, [("mul", 2.0**-100), ("mul", 2.0**-100), ("mul", 2.0**90)]),
        (2.0**122, [("sub", 2.0**124), ("mul", 128.0)]),
    ],
    ids=str,
)
@pytest.mark.parametrize("branches", [1, 2])
def test_scalings_that_would_leave_the_range_together_stay_apart(value, steps, branches):
    x, weight = torch.full((1, 2, 3, 3), value), torch.full((2, 2, 1, 1), 2 / branches)
    call = Tracer([x])
    bias = torch.full([2], -(2.0**-120))
    ys = [call("convolution.out", x, weight, bias, *POINTWISE) for _ in range(branches)]
    y = call("add.out", *ys, 1) if ys[1:] else ys[0]
    for name, number in steps:
        y = call(f"{name}.out", y, torch.full((2, 1, 1), number), *[1] * (name == "sub"))
    assert torch.equal(execute(call.finish(), [x])[0], y)


def test_a_large_factor_does_not_make_another_branch_underflow():
    x = torch.full((1, 2, 3, 3), 2.0**-70)
    call = Tracer([x])
    a, b = (
        call("convolution.out", x, torch.full((2, 2, 1, 1), w), None, *POINTWISE)
        for w in (0.0, 1.0)
    )
    expected = call("add.out", call("mul.Scalar_out", a, 2.0**99), b, 1)
    assert torch.equal(execute(call.finish(), [x])[0], expected)


@seeded(48)
def test_a_linear_layer_takes_in_the_scalings_after_it(pick):
    rows, depth, columns = pick(
        ((1, 300, 700), (3, 5, 7), (60, 128, 2), (20, 256, 300), (300, 256, 256))
    )
    weight = torch.randn(depth, columns).to(pick((torch.float32, torch.bfloat16))).float() / 16
    x, residual = torch.randn(rows, depth), torch.randn(1, rows, columns)

    def function(call, x, residual):
        y = call("mm.out", x, weight)
        if pick((True, False)):
            y = norm(call, call("view_copy.out", y, [rows, columns, *[1] * pick((0, 2))]))
        y = call("view_copy.out", y, [1, -1, columns])
        y = call("add.out", y, torch.randn(columns), 1)
        y = call("mul.out", *pick(((y, torch.randn(columns)), (torch.randn(1, 1, columns), y))))
        return call("add.out", residual, y, 1)

    assert check(function, x, residual, dynamic=pick((True, False))) == ["linear"]


@pytest.mark.parametrize("change", ["rows", "regrouped", "norm of tokens", "another axis"])
def test_what_does_not_go_along_a_linear_layers_outputs_stays_a_call(change):
    def function(call, x):
        y = call("mm.out", x, torch.randn(5, 6))
        if change == "norm of tokens":
            return norm(call, call("view_copy.out", y, [1, 6, 6]))
        y = call("view_copy.out", y, [6, 3, 2]) if change == "regrouped" else y
        shape = {"rows": (6, 1), "regrouped": (6, 1, 1), "another axis": (1, 1, 6)}[change]
        return call("mul.out", y, torch.randn(shape))

    assert len(check(function, torch.randn(6, 5))) == 2


def random_sum(call, pick, terms):
    while True:
        index = pick(range(len(terms)))
        for _ in range(pick((0, 1, 1, 2))):
            terms[index] = pick(SCALINGS)(call, terms[index])
        if len(terms) == 1:
            return terms[0]
        term = terms.pop(index)
        terms[0] = call(
            pick(("add.out", "sub.out")), *pick(((term, terms[0]), (terms[0], term))), 1
        )


@seeded(60)
def test_branches_on_one_image_become_one_convolution(pick):
    x = torch.randn(2, 12, *pick(((19,), (9, 14), (4, 5, 9))))
    x[1, 3].view(-1)[7] = pick((0, math.nan))
    stride, dilation, groups = pick((1, 1, 2)), pick((1, 1, 2)), pick((1, 3, 12))
    outputs, widest = pick((12, 12, 24)), pick((1, 3, 5))

    def function(call, x):
        others = [[pick(range(1, widest + 1, 2)) for _ in x.shape[2:]] for _ in range(pick((1, 3)))]
        terms = [
            convolve(call, x, outputs, taps, stride, dilation, groups) for taps in (*others, widest)
        ]
        terms += [x] * pick((0, 1, 2)) * (stride == 1 and outputs == 12)
        return call("relu.out", random_sum(call, pick, terms))

    assert check(function, x, dynamic=pick((True, False))) == ["convolution"]


def test_a_depthwise_convolution_takes_in_the_norm_of_its_own_input():
    def function(call, x):
        return call("add.out", norm(call, x), convolve(call, x, 8, 3, groups=8), 1)

    assert check(function, torch.randn(1, 8, 6, 7)) == ["convolution"]


def test_branches_merge_where_a_file_has_a_norm_as_a_convolution():
    def function(call, x):
        geometry = [1], [0], [1], False, [0], 8
        scaled = call("convolution.out", x, torch.randn(8, 1, 1, 1), torch.randn(8), *geometry)
        both = call("add.out", convolve(call, x, 8, 3), convolve(call, x, 8), 1)
        return call("add.out", both, scaled, 1)

    assert check(function, torch.randn(1, 8, 6, 7)) == ["convolution"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"taps": [1, 3]}, {"taps": [3, 1]}),
        ({"taps": 5}, {"taps": 3, "dilation": 2}),
        ({"taps": 3}, {"taps": 3, "groups": 2}),
        ({"taps": 3}, {"outputs": 1}),
        ({"taps": 3, "stride": 2}, {"taps": 2, "stride": 2, "padding": [0]}),
        ({"taps": 3, "stride": 4}, {"stride": 4, "padding": [0], "taps": 3}),
        ({"stride": 4}, {"stride": 5}),
    ],
    ids=str,
)
def test_branches_with_other_windows_stay_apart(first, second):
    x = torch.randn(1, 4, 8, 8)
    x[0, 0, 3, 3] = math.nan

    def function(call, x):
        a, b = (convolve(call, x, **{"outputs": 4} | options) for options in (first, second))
        return call("add.out", a, b, 1)

    assert check(function, x).count("convolution") == 2


@pytest.mark.parametrize("reason", ["two images", "read again", "alpha", "clamped"])
def test_other_sums_stay_apart(reason):
    def function(call, x, y):
        a, b = convolve(call, x, 4, 3), convolve(call, y if reason == "two images" else x, 4)
        b = call("relu.out", b) if reason == "clamped" else b
        total = call("add.out", a, b, 2 if reason == "alpha" else 1)
        return call("mul.out", total, b) if reason == "read again" else total

    assert check(function, *torch.randn(2, 1, 4, 5, 5)).count("convolution") == 2


def test_branches_of_a_signal_merge_where_a_file_has_it_as_an_image():
    def branch(call, x, taps):
        image = call("view_copy.out", x, [1, 4, 9, 1])
        weight, geometry = torch.randn(4, 4, taps, 1), ([1, 1], [taps // 2, 0], [1, 1])
        y = call("convolution.out", image, weight, None, *geometry, False, [0, 0], 1)
        return call("view_copy.out", y, [1, 4, 9])

    def function(call, x):
        return call("add.out", branch(call, x, 3), branch(call, x, 1), 1)

    assert check(function, torch.randn(1, 4, 9)) == ["convolution"]


def test_bfloat16_does_not_round_the_image_that_skips_the_branches():
    x = torch.randn(1, 16, 5, 5)
    call = Tracer([x])
    both = call("add.out", convolve(call, x, 16), convolve(call, x, 16), 1)
    expected = call("add.out", x, call("mul.Scalar_out", both, 1e-4), 1)
    assert_near(execute(call.finish(), [x], "bf16")[0], expected, 1e-5)


def test_merged_weights_are_no_larger_than_the_files():
    x = torch.full((1, 2, 3, 3), 2.0**126)
    weight = torch.tensor([1, 2**-9 - 1]).view(1, 2, 1, 1)
    call = Tracer([x])
    a, b = (call("convolution.out", x, weight, None, *POINTWISE) for _ in "ab")
    expected = call("add.out", call("mul.Scalar_out", a, 100), call("mul.Scalar_out", b, 28), 1)
    assert operators_called(call.finish(), [x]) == ["convolution"]
    assert expected.isfinite().all()
    assert torch.equal(execute(call.finish(), [x])[0], expected)


def average(call, x, window=(2, 2), stride=(), padding=(0,), rounds_up=False, divisor=None):
    lists = map(list, (window, stride, padding))
    return call("avg_pool2d.out", x, *lists, rounds_up, True, divisor)


@pytest.mark.parametrize("value", [0, *NO_DATA])
@pytest.mark.parametrize("pool", [{}, {"window": [4], "stride": [2]}, {"window": [1, 4]}], ids=str)
def test_an_average_pool_goes_ahead_of_a_pointwise_convolution(pool, value):
    x = torch.randn(2, 64, 9, 13)
    x[1, 5, 2:8, 4:12] = value

    def function(call, x):
        return average(call, norm(call, convolve(call, x, 48, size=0.01)), **pool)

    assert check(function, x, dynamic=True) == ["separable_convolution"]


@pytest.mark.parametrize(
    "pool",
    [{"padding": [1]}, {"rounds_up": True}, {"divisor": 3}, {"stride": [1]}, {"window": [2, 3]}],
    ids=str,
)
def test_other_pools_keep_their_place(pool):
    def function(call, x):
        return average(call, norm(call, convolve(call, x, 48)), **pool)

    assert check(function, torch.randn(1, 64, 9, 13)) == ["convolution", "avg_pool2d.out"]


def enlarge(call, x, sizes, mode):
    if mode == "nearest":
        return call("upsample_nearest2d.vec_out", x, sizes, None)
    return call("upsample_bilinear2d.vec_out", x, sizes, mode == "corners", None)


@seeded(24)
def test_a_pointwise_convolution_goes_ahead_of_an_enlargement(pick):
    sizes = [10, 12]
    sides = [pick(([1, 1], [5, 6], [3, 7], sizes)) for _ in range(pick((0, 1, 3)))]
    sides.insert(pick(range(len(sides) + 1)), [4, 4])
    images = [torch.randn(2, pick((24, 33)), *side) for side in sides]
    images[0][1, 2, 0, 0] = pick((0, math.nan))

    def function(call, *images):
        parts = [
            x if side == sizes else enlarge(call, x, sizes, pick(("nearest", "corners", "centres")))
            for x, side in zip(images, sides, strict=True)
        ]
        joined = call("cat.out", parts, 1) if parts[1:] else parts[0]
        return call("relu.out", norm(call, convolve(call, joined, 20)))

    called = check(function, *images, dynamic=len(images) == 1)
    assert called.count("convolution") == len(sides) - max(sides.count(sizes) - 1, 0)
    assert called[0] == "convolution"


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"taps": 3}, [12, 12]),
        ({"stride": 2}, [12, 12]),
        ({"outputs": 200}, [12, 12]),
        ({}, [3, 3]),
    ],
    ids=str,
)
def test_other_convolutions_stay_after_a_resizing(options, sizes):
    def function(call, x):
        return convolve(call, enlarge(call, x, sizes, "centres"), **{"outputs": 8} | options)

    assert check(function, torch.randn(1, 8, 6, 6))[-1] == "convolution"


def test_branches_that_the_input_does_not_fit_are_refused():
    x = torch.randn(1, 4, 5, 5)
    call = Tracer([x])
    call("add.out", convolve(call, x, 4, 3), convolve(call, x, 4), 1)
    with pytest.raises(pterun.Error, match="does not fit a weight"):
        pterun.load(call.finish())(x[:, :3])


def test_an_infinite_bias_is_not_interpolated():
    x, bias = torch.randn(1, 32, 4, 4), torch.tensor([-math.inf, 0])
    call = Tracer([x])
    large = enlarge(call, x, [8, 8], "corners")
    expected = call("convolution.out", large, torch.randn(2, 32, 1, 1), bias, *POINTWISE)
    torch.testing.assert_close(execute(call.finish(), [x])[0], expected)


def test_parts_that_cannot_be_joined_are_refused():
    inputs = [torch.randn(1, 32, 4, 4), torch.randn(1, 8, 1, 1)]
    call = Tracer(inputs, dynamic=False)
    parts = [enlarge(call, inputs[0], [8, 8], "nearest"), inputs[1]]
    convolve(call, call.write("aten::cat.out", (parts, 1), torch.zeros(1, 40, 8, 8)), 4)
    with pytest.raises(pterun.Error, match="a part"):
        pterun.load(call.finish())(*inputs)


def test_a_pool_that_gives_nothing_is_refused(monkeypatch):
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "remove_dead_code")
    x = torch.randn(1, 4, 4, 4)
    call = Tracer([x])
    arguments = convolve(call, x, 4), [2], [2], [0], False, True, None
    ids = [call.writer.value(each, call.ids.get) for each in arguments]
    call.writer.call("aten::avg_pool2d.out", [*ids, *[call.writer.add("TensorList", items=[])] * 2])
    with pytest.raises(pterun.Error):
        pterun.load(call.finish([x]))(x)


@pytest.mark.parametrize("shape", [(2, 1, 0), (2, 1, 5), (1, 1, 3), (2, 1), (2, 1, 3, 2)], ids=str)
def test_a_file_that_adds_filters_which_do_not_fit_is_refused(shape):
    arguments = [torch.ones(shape)], [torch.ones(2)], [torch.ones(2)], [2, 1, 3]
    results = torch.ones(2, 1, 3), torch.ones(2), torch.ones(2)
    file, inputs = write("pterun::add_filters", arguments, results, (), None)
    with pytest.raises(pterun.Error, match="shape"):
        pterun.load(file)(*inputs)
