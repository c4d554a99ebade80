"""Reductions, norms and pooling at each way of sharing out threads, and the RMS norm's pass."""

import math

import on_device
import pytest
import torch
from norms import rms_norm
from tracer import Tracer, trace

import pterun

# Of one lane, part of a warp, several warps, a block, and more than its registers hold.
ROWS = pytest.mark.parametrize(
    "shape", [(300, 1), (70, 5), (9, 100), (21, 768), (2, 4133)], ids=str
)


@ROWS
@pytest.mark.parametrize("name", ["_softmax.out", "_log_softmax.out", "native_layer_norm.out"])
def test_rows_of_a_slice(name, shape):
    torch.manual_seed(0)
    x, length = torch.randn(shape[0], shape[1] + 3), shape[1]
    x[1, length] = math.nan
    tail = ([length], *torch.randn(2, length), 1e-5) if "norm" in name else (1, False)
    on_device.assert_matches(
        lambda call, x: call(name, call("slice_copy.Tensor_out", x, 1, 1, length + 1, 1), *tail), x
    )


@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 17000), 1), ((17000, 3), 0), ((600, 40), 0), ((70, 9, 5), 1)], ids=str
)
def test_long_and_interleaved_reductions(shape, axis):
    torch.manual_seed(0)
    # Small whole numbers have exact sums, and many ties.
    x = torch.randint(-40, 40, shape)
    spoilt = x.float()
    spoilt.view(-1)[[-700, -100]] = math.nan
    for values in (x, spoilt):
        on_device.assert_matches(
            lambda call, x: call("sum.IntList_out", x, [axis], True, None), values
        )
        on_device.assert_matches(lambda call, x: call("min.dim_min", x, axis, False), values)
        on_device.assert_matches(lambda call, x: call("cumsum.out", x, axis, None), values)
    on_device.assert_matches(lambda call, x: call("var.out", x, [axis], True, False), spoilt)


def test_a_few_long_rows_take_two_launches(driver):
    with driver.counting() as counts:
        on_device.assert_matches(
            lambda call, x: call("amax.out", x, [1], False), torch.rand(2, 17000)
        )
    assert counts["kernel:pterun_FindExtremeFloat"] == 2


IMAGE_CALLS = [
    ("_adaptive_avg_pool2d.out", [1, 1]),
    ("_adaptive_avg_pool2d.out", [2, 4]),
    ("avg_pool2d.out", [3], [2], [1], True, False, None),
    ("max_pool2d_with_indices.out", [3], [2], [1], [2], False),
    ("native_group_norm.out", None, None, 2, 6, 63, 3, 1e-5),
    ("upsample_bilinear2d.vec_out", [10, 5], False, None),
    ("upsample_nearest2d.vec_out", None, [2.0, 1.5]),
]


@pytest.mark.parametrize("row", IMAGE_CALLS, ids=str)
def test_a_channels_last_image_is_not_copied(row, driver):
    def function(call, x):
        result = call(row[0], call("permute_copy.out", x, [0, 3, 1, 2]), *row[1:])
        return call(
            "permute_copy.out", result[0] if isinstance(result, tuple) else result, [0, 2, 3, 1]
        )

    torch.manual_seed(0)
    with driver.counting() as counts:
        on_device.assert_matches(function, torch.randn(2, 7, 9, 6))
    assert not counts["kernel:pterun_Transpose"] + counts["kernel:pterun_CopyWords"]


@pytest.mark.parametrize("form", ["meta", "llama", "gemma"])
@pytest.mark.parametrize("shape", [(1, 1, 576), (2, 5, 3, 7), (3, 4100)], ids=str)
@pytest.mark.parametrize("has_weight", [False, True])
def test_an_rms_norm_is_one_call(form, shape, has_weight):
    torch.manual_seed(0)
    x, weight = torch.randn(shape), torch.randn(shape[-1]) if has_weight else None
    if len(x) > 1:
        x[0], x.view(-1)[-1] = x[0] * 1e30, math.nan
    file = on_device.assert_matches(lambda call, x: rms_norm(call, x, weight, form), x)
    assert on_device.operators_called(file, [x]) == ["cuda_rms_norm"]


@pytest.mark.parametrize("options", [{"axis": 0}, {"keeps_axis": False}], ids=str)
def test_what_only_resembles_an_rms_norm_stays(options):
    x = torch.randn(5, 5)
    file = on_device.assert_matches(lambda call, x: rms_norm(call, x, None, **options), x)
    assert "cuda_rms_norm" not in on_device.operators_called(file, [x])


@pytest.mark.parametrize("shape", [(5, 1), (1,), (2, 5, 5)], ids=str)
def test_a_factor_that_is_not_for_each_column_stays_out_of_the_norm(shape):
    x, weight = torch.randn(5, 5), torch.randn(shape)
    file = on_device.assert_matches(lambda call, x: rms_norm(call, x, weight), x)
    assert on_device.operators_called(file, [x])[:-1] == ["cuda_rms_norm"]


def test_a_norm_that_is_also_an_output_keeps_its_own_result():
    x, weight = torch.randn(3, 5), torch.randn(5)
    call = Tracer([x])
    normalized = rms_norm(call, x, None)
    expected = [normalized, call("mul.out", normalized, weight)]
    torch.testing.assert_close(on_device.run(call.finish(expected), [x]), expected)


def test_a_file_that_calls_the_norm_itself_is_checked():
    x = torch.ones(2, 5)
    file, _ = trace(
        lambda call, x: call.write("pterun::cuda_rms_norm", (x, torch.ones(4), 0.1), x), x
    )
    with pytest.raises(pterun.Error, match="does not broadcast"):
        on_device.run(file, [x])
