"""The paths of the element-wise kernels that small samples miss, and the pass that fuses calls."""

import math
import random

import on_device
import pytest
import torch
from tracer import Tracer, trace

import pterun

EXACT = {"rtol": 0, "atol": 0}
FUSED = ["cuda_elementwise"]
VIEWS = ("slice_copy", "unsqueeze_copy", "view_copy", "permute_copy")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def numbers(shape, dtype=torch.float32):
    """Whole, so that every dtype holds them and their sums."""
    return torch.randint(0 if dtype in (torch.uint8, torch.bool) else -9, 9, shape).to(dtype)


def launches(file, inputs):
    return [name for name in on_device.operators_called(file, inputs) if not name.startswith(VIEWS)]


def last_axis(call, x, start, end, step=1):
    return call("slice_copy.Tensor_out", x, -1, start, end, step)


@pytest.mark.parametrize(
    ("start", "length", "step", "kernel"),
    [
        (0, 260, 1, "Quads"),
        (4, 8, 1, "Quads"),
        (2, 8, 1, "Floats"),
        (0, 259, 1, "Floats"),
        (0, 8, 2, "Floats"),
    ],
)
def test_only_whole_and_aligned_quads_take_the_fast_kernel(start, length, step, kernel, driver):
    def function(call, x, y):
        return call("sub.out", last_axis(call, x, start, start + length * step, step), y, 1)

    with driver.counting() as counts:
        on_device.assert_matches(function, numbers([5, 264]), numbers([length]), **EXACT)
    assert [name for name in counts if "kernel:" in name] == [f"kernel:pterun_Chain{kernel}"]


@pytest.mark.parametrize("other_shape", [[3, 5, 12], [12], [5, 1], []], ids=str)
@pytest.mark.parametrize(
    ("dtype", "other"),
    [
        (torch.float32, torch.int32),
        (torch.float32, torch.int64),
        (torch.float32, torch.bool),
        (torch.float16, torch.int8),
        (torch.bfloat16, torch.uint8),
        (torch.float16, torch.int16),
    ],
    ids=str,
)
def test_quads_of_any_dtype(dtype, other, other_shape):
    x, y = numbers([3, 5, 12], dtype), numbers(other_shape, other)
    on_device.assert_matches(lambda call, x, y: call("mul.out", x, y), x, y, **EXACT)
    on_device.assert_matches(lambda call, x, y: call("lt.Tensor_out", x, y), x, y)


def test_rows_of_quads_that_start_at_odd_places():
    def function(call, x):
        return call("neg.out", last_axis(call, x, 0, 8))

    on_device.assert_matches(function, numbers([6, 10]), **EXACT)


def swiglu(call, gate, up):
    return call("mul.out", call("mul.out", gate, call("sigmoid.out", gate)), up)


def gelu_written_out(call, x):
    half = call("mul.out", x, torch.tensor(0.5))
    cube = call("mul.out", call("pow.Tensor_Scalar_out", x, 3.0), torch.tensor(0.044715))
    inner = call("mul.out", call("add.out", x, cube, 1), torch.tensor(math.sqrt(2 / math.pi)))
    return call("mul.out", half, call("add.out", call("tanh.out", inner), torch.tensor(1.0), 1))


def rotate_halves(call, x, cos, sin):
    half = x.shape[-1] // 2
    first, second = last_axis(call, x, 0, half), last_axis(call, x, half, None)
    rotated = call("cat.out", [call("neg.out", second), first], -1)
    return call("add.out", call("mul.out", x, cos), call("mul.out", rotated, sin), 1)


def rotate_pairs(stack):
    def function(call, x, cos, sin):
        real, imaginary = last_axis(call, x, 0, None, 2), last_axis(call, x, 1, None, 2)
        a = call("sub.out", call("mul.out", real, cos), call("mul.out", imaginary, sin), 1)
        b = call("add.out", call("mul.out", real, sin), call("mul.out", imaginary, cos), 1)
        return stack(call, [a, b])

    return function


def by_stack(call, parts):
    return call("stack.out", parts, -1)


def by_unsqueeze(call, parts):
    return call("cat.out", [call("unsqueeze_copy.out", part, 3) for part in parts], 3)


def by_reshape(call, parts):
    return call("cat.out", [call("view_copy.out", x, [3, -1, x.shape[2], 1]) for x in parts], -1)


def prepend_token(call, token, x, positions):
    return call("add.out", call("cat.out", [token, x], 1), positions, 1)


def additive_mask(call, x, scores):
    hidden = call("logical_not.out", call("gt.Scalar_out", x, 0))
    return call("add.out", call("masked_fill.Scalar_out", x, hidden, -math.inf), scores, 2)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (swiglu, [[3, 200], [3, 200]]),
        (gelu_written_out, [[3, 200]]),
        (rotate_halves, [[3, 5, 16], [5, 16], [5, 16]]),
        (rotate_halves, [[3, 5, 12], [5, 12], [5, 12]]),
        (rotate_halves, [[3, 5, 7], [5, 7], [5, 7]]),
        *(
            (rotate_pairs(by), [[3, 5, 16], [5, 8], [5, 8]])
            for by in (by_stack, by_unsqueeze, by_reshape)
        ),
        (prepend_token, [[2, 1, 8], [2, 6, 8], [7, 8]]),
        (prepend_token, [[2, 0, 8], [2, 1, 8], [7, 8]]),
        (additive_mask, [[8], [3, 8]]),
    ],
)
def test_one_launch(function, shapes):
    inputs = [torch.randn(shape) for shape in shapes]
    assert launches(on_device.assert_matches(function, *inputs), inputs) == FUSED


@pytest.mark.parametrize("function", [rotate_halves, rotate_pairs(by_reshape)])
def test_a_fused_concatenation_takes_shorter_inputs(function):
    width = 16 if function is rotate_halves else 8
    x, cos, sin = torch.randn(3, 5, 16), torch.randn(5, width), torch.randn(5, width)
    file, _ = trace(function, x, cos, sin)
    shorter = x[:, :2], cos[:2], sin[:2]
    torch.testing.assert_close(on_device.run(file, shorter)[0], trace(function, *shorter)[1])


def test_parts_of_unequal_shapes_are_still_refused():
    inputs = torch.randn(2, 1, 8), torch.randn(2, 6, 8), torch.randn(7, 8)
    file, _ = trace(prepend_token, *inputs)
    with pytest.raises(pterun.Error, match=r"cannot join shapes \[1, 1, 8\] and \[2, 6, 8\]"):
        on_device.run(file, [inputs[0][:1], *inputs[1:]])


def test_a_result_that_is_read_elsewhere_is_kept():
    x = torch.randn(9)
    call = Tracer([x])
    kept = call("exp.out", x)
    last = call("neg.out", call("mul.out", kept, x))
    file = call.finish([kept, last])
    torch.testing.assert_close(on_device.run(file, [x]), [kept, last])
    assert launches(file, [x]) == ["exp.out", *FUSED]


def test_a_constant_of_one_element_still_adds_its_axes():
    def function(call, x):
        return call("relu.out", call("mul.out", x, torch.full([1, 1, 1], 3.0)))

    on_device.assert_matches(function, torch.randn(4))


def test_fused_integers_wrap_in_their_own_dtype():
    def function(call, x, y):
        return call("ge.Tensor_out", call("add.out", call("mul.Scalar_out", x, 37), y, 1), y)

    inputs = numbers([70], torch.int8), numbers([70], torch.int32)
    assert launches(on_device.assert_matches(function, *inputs), inputs) == FUSED


def test_a_call_that_is_not_defined_is_not_made_by_fusing():
    x = numbers([4], torch.int32)
    call = Tracer([x])
    call("neg.out", call.write("aten::remainder.Scalar_out", [x, 0], x))
    with pytest.raises(pterun.Error, match="by zero"):
        on_device.load(call.finish())(x)


def random_calls(generator, call, values):
    """Each reads some of the latest values, so that long groups keep many of them at once."""
    for _ in range(30):
        a, b, c = values[-1], generator.choice(values[-12:]), generator.choice(values)
        match generator.randrange(8):
            case 0:
                values.append(call("where.self_out", call("lt.Tensor_out", a, b), c, a))
            case 1:
                values.append(call("leaky_relu.out", b, 0.3))
            case 2:
                values.append(call(generator.choice(["tanh.out", "sin.out", "sign.out"]), a))
            case 3:
                values.append(call("maximum.out", b, c))
            case 4:
                values.append(call("mul.out", a, b))
            case _:
                values.append(call("sub.out", a, c, generator.choice([1, 0.5])))
    return values[-1]


@pytest.mark.parametrize("seed_of_graph", range(12))
def test_fusing_changes_no_bit(seed_of_graph, monkeypatch):
    generator = random.Random(seed_of_graph)
    dtypes = generator.choice([[torch.float32], [torch.float16], [torch.bfloat16, torch.float32]])
    shapes = [[3, 8], [8], [3, 1]]
    inputs = [torch.randn(generator.choice(shapes)).to(generator.choice(dtypes)) for _ in range(11)]
    file, _ = trace(lambda call, *values: random_calls(generator, call, list(values)), *inputs)
    fused = on_device.run(file, inputs)
    fused_launches = len(launches(file, inputs))
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "fuse_elementwise")
    torch.testing.assert_close(fused, on_device.run(file, inputs), equal_nan=True, **EXACT)
    assert fused_launches < len(launches(file, inputs))


ADD, INPUT, TERM = 3, 1, 2


@pytest.mark.parametrize(
    ("terms", "is_integer", "message"),
    [
        ([ADD, INPUT, 0], False, "3 numbers are no list of terms"),
        ([200, 0, 0, 0, 0, 0, 0], False, "unknown operation 200"),
        ([ADD, INPUT, 1, 0, 0, 0, 0], False, "term 0 reads what does not exist"),
        ([ADD, TERM, 0, 0, 0, 0, 0], False, "term 0 reads what does not exist"),
        ([ADD, INPUT, 0, 0, 0, 0, 0] * 25, False, "25 terms on 1 inputs are too many"),
        ([ADD, INPUT, 0, 0, 0, 0, 0], True, "an integer formula cannot read float32"),
    ],
)
def test_a_file_that_calls_the_fused_operator_is_checked(terms, is_integer, message):
    x = torch.randn(4)
    call = Tracer([x])
    call.write("pterun::cuda_elementwise", [[x], [], [], 0, None, terms, is_integer], x)
    with pytest.raises(pterun.Error, match=message):
        on_device.load(call.finish())(x)
