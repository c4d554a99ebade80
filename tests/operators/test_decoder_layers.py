"""The parts of a language model's layer that the CPU's passes make one call of."""

import math

import pytest
import torch
from emulated import execute
from norms import rms_norm
from tracer import Tracer, assert_matches, assert_threads_change_no_bit, operators_called, trace

import pterun


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def work_of(function, *inputs):
    """The calls that are no views, once the result is known to be eager's."""
    file, _ = trace(function, *inputs)
    assert_matches(file, function, *inputs, equal_nan=True, rtol=1e-5, atol=1e-4)
    assert_threads_change_no_bit(file, [x.nan_to_num(0, 0, 0).clamp(-99, 99) for x in inputs])
    return [name for name in operators_called(file, inputs) if not name.startswith("permute")]


@pytest.mark.parametrize("form", ["meta", "llama", "gemma"])
@pytest.mark.parametrize("shape", [(1, 1, 576), (2, 5, 3, 7), (30, 4100)], ids=str)
@pytest.mark.parametrize("has_weight", [False, True])
def test_an_rms_norm(form, shape, has_weight):
    x, weight = torch.randn(shape), torch.randn(shape[-1]) if has_weight else None
    if len(x) > 1:
        x[0], x.view(-1)[-1] = x[0] * 1e30, math.nan
    assert work_of(lambda call, x: rms_norm(call, x, weight, form), x) == ["rms_norm"]


def rotate_halves(call, x, cos, sin, cut=None):
    """As Hugging Face has it."""
    cut = cut or x.shape[-1] // 2
    first = call("slice_copy.Tensor_out", x, -1, 0, cut, 1)
    second = call("slice_copy.Tensor_out", x, -1, cut, 2**63 - 1, 1)
    turned = call("cat.out", [call("neg.out", second), first], -1)
    return call("add.out", call("mul.out", x, cos), call("mul.out", turned, sin), 1)


def rotate_pairs(call, pairs, cos, sin, second_sign="add.out"):
    """As export_llm has it."""
    x, y = (
        call("squeeze_copy.dims_out", call("slice_copy.Tensor_out", pairs, -1, i, i + 1, 1), [-1])
        for i in (0, 1)
    )
    real = call("sub.out", call("mul.out", x, cos), call("mul.out", y, sin), 1)
    imaginary = call(second_sign, call("mul.out", x, sin), call("mul.out", y, cos), 1)
    return call("cat.out", [call("unsqueeze_copy.out", z, -1) for z in (real, imaginary)], -1)


@pytest.mark.parametrize("pairs", [1, 3, 16, 37])
@pytest.mark.parametrize("angles", [(), (5, 1), (2, 1, 3)], ids=str)
@pytest.mark.parametrize("is_permuted", [False, True])
def test_a_rotary_embedding(pairs, angles, is_permuted):
    def reading(rotate):
        def function(call, x, cos, sin):
            order = [0, 2, 1, *range(3, x.dim())]
            return rotate(call, call("permute_copy.out", x, order) if is_permuted else x, cos, sin)

        return function

    x = torch.randn((2, 3, 5, pairs, 2) if is_permuted else (2, 5, 3, pairs, 2))
    x[0, 0, 0, 0, 0] = math.inf
    assert work_of(reading(rotate_pairs), x, *torch.randn(2, *angles, pairs)) == ["rotate_pairs"]
    wide = torch.randn(2, *angles, 2 * pairs)
    assert work_of(reading(rotate_halves), x.flatten(-2), *wide) == ["rotate_halves"]


def test_what_only_resembles_a_rotation_stays():
    x, cos, sin = torch.randn(3, 4, 8)
    assert "rotate_halves" not in work_of(lambda *given: rotate_halves(*given, cut=3), x, cos, sin)
    pairs = torch.randn(4, 8, 2)
    assert "rotate_pairs" not in work_of(lambda *a: rotate_pairs(*a, "sub.out"), pairs, cos, sin)


def experts(table, is_transposed, is_left):
    def function(call, x, index):
        chosen = call.write("aten::index.Tensor_out", (table, [index]), table[index])
        if is_transposed:
            chosen = call("permute_copy.out", chosen, [0, 2, 1])
        return call("bmm.out", *((chosen, x) if is_left else (x, chosen)))

    return function


@pytest.mark.parametrize("is_left", [False, True])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("rows", "sizes"), [(1, (16, 32)), (3, (80, 272)), (9, (304, 48))])
def test_chosen_experts_are_not_copied(rows, sizes, is_transposed, is_left):
    table, index = torch.randn(5, *sizes), torch.tensor([3, -1, 3, 0])
    table[1] = math.nan
    depth = sizes[is_transposed != is_left]
    x = torch.randn(4, depth, rows) if is_left else torch.randn(4, rows, depth)
    assert work_of(experts(table, is_transposed, is_left), x, index) == ["expert_product"]


def test_a_tokens_experts_may_lie_side_by_side():
    table, index, x = torch.randn(5, 32, 16), torch.tensor([[3, 1], [0, 3]]), torch.randn(2, 1, 16)

    def function(call, x, index):
        chosen = call.write("aten::index.Tensor_out", (table, [index]), table[index])
        chosen = call("view_copy.out", call("permute_copy.out", chosen, [0, 3, 1, 2]), [2, 16, 64])
        return call("bmm.out", x, chosen)

    call = Tracer([x, index], dynamic=False)
    expected = function(call, x, index)
    torch.testing.assert_close(execute(call.finish(), [x, index])[0], expected)
    assert operators_called(call.finish(), [x, index]) == ["expert_product"]


def test_an_expert_that_is_not_there():
    x, index = torch.randn(1, 1, 16), torch.tensor([0])
    file, _ = trace(experts(torch.randn(2, 16, 16), False, False), x, index)
    with pytest.raises(pterun.ExecutionError, match="index 2 is out of range"):
        execute(file, [x, index + 2])


@pytest.mark.parametrize("widening", ["cast", "per_tensor", "per_channel", "with_zero_points"])
@pytest.mark.parametrize("product", ["linear", "addmm", "mm"])
def test_undelegated_int8_weights_stay_int8(widening, product):
    weight = torch.randint(-128, 128, (20, 37), dtype=torch.int8)
    x, bias, scales = torch.randn(3, 37) / 64, torch.randn(20), torch.rand(20).double()
    zero_points = torch.full((20,), 3 * (widening == "with_zero_points"))

    def widen(call):
        if widening == "cast":
            return call.write("aten::_to_copy.out", (weight, False, None), weight.float())
        prefix, types = "quantized_decomposed::dequantize_", (-128, 127, torch.int8, None)
        if widening == "per_tensor":
            return call.write(prefix + "per_tensor.out", (weight, 0.5, 0, *types), weight * 0.5)
        real = ((weight - zero_points[:, None]) * scales[:, None]).float()
        return call.write(
            prefix + "per_channel.out", (weight, scales, zero_points, 0, *types), real
        )

    def function(call, x):
        if product == "linear":
            return call("linear.out", x, widen(call), bias)
        columns = call("permute_copy.out", widen(call), [1, 0])
        if product == "mm":
            return call("mm.out", x, columns)
        return call("addmm.out", bias, x, columns, 1, 1)

    kept = widening != "with_zero_points"
    assert work_of(function, x) == ["quantized_linear" if kept else "linear"]


@pytest.mark.parametrize("row", [0, -1, 2])
@pytest.mark.parametrize(("batch", "is_dynamic"), [(1, True), (2, True), (2, False)])
@pytest.mark.parametrize("shows_the_middle", [False, True])
def test_only_the_row_that_is_read_is_computed(row, batch, is_dynamic, shows_the_middle):
    x, shared = torch.randn(batch, 5, 8), torch.randn(batch, 1, 8)
    up, down, bias = torch.randn(12, 8), torch.randn(12, 8), torch.randn(8)
    call = Tracer([x, shared], dynamic=is_dynamic)
    normalized = rms_norm(call, call("add.out", x, shared, 1), bias)
    middle = call("gelu.out", call("linear.out", normalized, up, None), "none")
    flat = call("addmm.out", bias, call("view_copy.out", middle, [-1, 12]), down, 1, 1)
    summed = call("add.out", call("view_copy.out", flat, [batch, 5, 8]), x, 1)
    result = call("native_layer_norm.out", summed, [8], bias, None, 1e-5)[0]
    expected = [call("select_copy.int_out", result, 1, row), *[middle] * shows_the_middle]
    file = call.finish(expected)

    torch.testing.assert_close(execute(file, [x, shared]), expected)
    events = pterun.load(file).load_method("forward").profile([x, shared])
    rows = [
        math.prod(e.output_shape[:-1]) // batch for e in events if e.operator.endswith("linear")
    ]
    # Under dynamic shapes, two views of a batch might cut it differently.
    skips = row != 2 and (batch, is_dynamic) != (2, True)
    assert rows == [1 if skips and not shows_the_middle else 5, 1 if skips else 5]
