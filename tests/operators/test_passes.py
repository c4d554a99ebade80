"""Results agree whichever passes are on, and with eager PyTorch's."""

import os
import random
import re

import pytest
import torch
from emulated import execute
from random_graphs import RandomGraph
from tracer import Tracer, operators_called, trace

import pterun

SEEDS = range(3000 if os.environ.get("PTERUN_FULL_SWEEP") else 150)


@pytest.fixture
def passes(monkeypatch):
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "?")
    with pytest.raises(pterun.InputError) as refusal:
        pterun.load(RandomGraph(0).file).load_method("forward")
    monkeypatch.delenv("PTERUN_DISABLE_PASSES")
    return re.findall(r"\w+", str(refusal.value).partition("[")[2])


def assert_near(outputs, graph, bound, note):
    for actual, expected in zip(outputs, graph.outputs, strict=True):
        limit = bound * max(expected.abs().max(), 1)
        torch.testing.assert_close(actual, expected, rtol=0, atol=limit, msg=f"{note}: {{}}".format)


def test_random_graphs(passes, monkeypatch):
    for seed in SEEDS:
        graph = RandomGraph(seed)
        for disabled in ([], ["all"], random.Random(seed).sample(passes, 3)):
            monkeypatch.setenv("PTERUN_DISABLE_PASSES", ",".join(disabled))
            assert_near(execute(graph.file, graph.inputs), graph, 1e-4, f"{seed=} {disabled=}")


def test_the_random_graphs_give_each_pass_work(passes, monkeypatch):
    def observe(graph):
        outputs = pterun.load(graph.file)(*graph.inputs)
        return operators_called(graph.file, graph.inputs), [x.numpy().tobytes() for x in outputs]

    # Dropping products with zero shows only under some instruction sets. That pass is seen at work
    # in test_a_signal_that_is_viewed_as_a_column_is_convolved_as_it_is.
    idle = set(passes) - {"trim_filters"}
    for graph in map(RandomGraph, SEEDS[:50]):
        monkeypatch.setenv("PTERUN_DISABLE_PASSES", "")
        optimized = observe(graph)
        for name in sorted(idle):
            monkeypatch.setenv("PTERUN_DISABLE_PASSES", name)
            idle -= {name} if observe(graph) != optimized else set()
    # They need delegates, a buffer, large products, or layers of images or of a language model.
    layers = {
        "keep_int8_weights",
        "fuse_rms_norm",
        "fuse_rotations",
        "fuse_experts",
        "fuse_siblings",
        "skip_unread_rows",
        "write_slices",
        "fuse_sums",
    }
    of_delegates = {"merge_constants", "quantize_before_moving", "convolve_signals"}
    of_delegates |= {"recover_batch_norm", "flatten_joins", "keep_bytes", "fuse_joins"}
    of_images = {"join_gathers", "defer_gathers", "turn_before_enlarging", "wrap_edges"}
    of_images |= {"add_branches", "convolve_fewer_pixels", "flip_transposed"}
    assert idle == {"update_in_place", "pair_terms"} | of_images | of_delegates | layers


def test_the_thread_count_changes_no_bit():
    threads = pterun.get_num_threads()
    try:
        for graph in map(RandomGraph, SEEDS[:60]):
            program, results = pterun.load(graph.file), set()
            for count in (1, 2, 5):
                pterun.set_num_threads(count)
                results.add(tuple(x.numpy().tobytes() for x in program(*graph.inputs)))
            assert len(results) == 1
    finally:
        pterun.set_num_threads(threads)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8], ids=str)
def test_a_chain_gives_the_very_bits_of_its_calls(dtype, monkeypatch):
    torch.manual_seed(0)
    x = torch.cat([torch.arange(-400, 400) / 8, torch.tensor([torch.nan, torch.inf, -1e30])])
    limits = torch.iinfo(dtype)
    parameters = 0.25, 3, limits.min + 1, limits.max, dtype

    def function(call, x):
        prefix = "quantized_decomposed::"
        rounded = call.write(prefix + "quantize_per_tensor.out", (x, *parameters), x.to(dtype))
        real = call.write(prefix + "dequantize_per_tensor.out", (rounded, *parameters, None), x)
        real = call("mul.out", call("sigmoid.out", real), call("relu.out", x))
        return call.write(prefix + "quantize_per_tensor.out", (real, *parameters), rounded)

    file, _ = trace(function, x)
    assert operators_called(file, [x]) == ["elementwise"]
    fused = execute(file, [x])[0]
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "all")
    assert torch.equal(fused, pterun.load(file)(x)[0])


@pytest.mark.parametrize("reads_the_old_cache", [False, True])
def test_a_cache_is_updated_in_place_unless_its_old_contents_are_needed(reads_the_old_cache):
    position, row, cache = torch.tensor([0]), torch.ones(1, 3), torch.zeros(4, 3)
    call = Tracer([position, row], dynamic=False)
    state = call.ids[cache] = call.writer.tensor(cache)
    outputs = [call("permute_copy.out", cache, [1, 0])]
    changed = call.write("aten::index_put.out", (cache, [position], row, False), cache)
    outputs.append(call("permute_copy.out", changed, [1, 0]))
    if reads_the_old_cache:
        outputs.append(call("sub.out", changed, cache, 1))
    flag = call.writer.value(False, None)
    call.writer.call("aten::copy_", [state, call.ids[changed], flag, state])
    file = call.finish(outputs)

    assert ("copy_" in operators_called(file, [position, row])) == reads_the_old_cache
    program, results = pterun.load(file), []
    for step in (2, 0, 2):
        old, cache = cache, cache.index_put([position + step], row * len(results) + 1)
        expected = [old.T, cache.T, cache - old][: len(outputs)]
        results.append((program(position + step, row * len(results) + 1), expected))
    for actual, expected in results:
        torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("skips_the_copy", [False, True])
def test_a_branch_keeps_a_cache_from_changing_in_place_only_if_it_holds_the_change(skips_the_copy):
    position, row, cache = torch.tensor([1]), torch.ones(1, 3), torch.zeros(4, 3)
    is_taken = torch.tensor(False)
    call = Tracer([position, row, is_taken], dynamic=False)
    state = call.ids[cache] = call.writer.tensor(cache)
    before = call("neg.out", cache)
    changed = call.write("aten::index_put.out", (cache, [position], row, False), cache)
    jump = {"condValueIndex": call.ids[is_taken], "destinationInstruction": 3 + skips_the_copy}
    call.writer.instruction("JumpFalseCall", **jump)
    flag = call.writer.value(False, None)
    call.writer.call("aten::copy_", [state, call.ids[changed], flag, state])
    file, inputs = call.finish([before]), [position, row, is_taken]

    assert ("index_put_" in operators_called(file, inputs)) != skips_the_copy
    program = pterun.load(file)
    assert [program(*inputs)[0].sum() for _ in range(2)] == [0, 0 if skips_the_copy else -3]
