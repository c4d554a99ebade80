"""What one call of an operator cannot show: state, randomness and the thread count."""

import pytest
import single_call
import torch
from writer import Writer

import pterun


def load(name, arguments, like):
    file, inputs = single_call.write(name, arguments, like)
    method = pterun.load(file).load_method("forward")
    return lambda: method.execute(inputs)[0]


@pytest.mark.parametrize("accumulates", [False, True])
def test_a_failed_index_put_needs_a_reset(accumulates):
    writer = Writer()
    rows, values = torch.tensor([0, 2]), torch.ones(2, 1)
    cache = writer.tensor(torch.empty(4, 1))
    writer.plan.inputs = [writer.tensor(rows), writer.tensor(values)]
    indices = writer.add("TensorList", items=writer.plan.inputs[:1])
    flag = writer.value(accumulates, None)
    writer.call("aten::index_put_", [cache, indices, writer.plan.inputs[1], flag, cache])
    writer.plan.outputs = [cache]
    method = pterun.load(writer.finish()).load_method("forward")

    method.execute([rows, values])
    with pytest.raises(pterun.Error, match="index 4 is out of range for axis 0"):
        method.execute([torch.tensor([1, 4]), values])
    with pytest.raises(pterun.StateError, match=r"call reset\(\) first"):
        method.execute([rows, values])
    method.reset()
    assert method.execute([rows + 1, values])[0].flatten().tolist() == [0, 1, 0, 1]


def test_indexing_by_integers_has_its_shape_inferred_at_load():
    arguments = torch.zeros(4), [torch.tensor([0, 2])]
    with pytest.raises(pterun.Error, match=r"has shape \[2\], but the program declares \[3\]"):
        load("aten::index.Tensor_out", arguments, torch.zeros(3))


@pytest.mark.parametrize("name", ["aten::rand.out", "aten::randn.out"])
def test_each_call_draws_new_numbers(name):
    draw = load(name, ([64],), torch.empty(64, dtype=torch.float64))
    assert not torch.isin(draw(), draw()).any()


@pytest.mark.parametrize(
    ("name", "tail"),
    [("aten::mean.dtype_out", (None,)), ("aten::var.correction_out", (None, None, False))],
)
def test_the_thread_count_changes_no_bit_of_a_long_reduction(name, tail):
    values = torch.randn(300_001, dtype=torch.float64)
    reduce = load(name, (values, *tail), values[0])
    threads, results = pterun.get_num_threads(), set()
    try:
        for count in (1, 2, 7):
            pterun.set_num_threads(count)
            results.add(reduce().item())
    finally:
        pterun.set_num_threads(threads)
    assert len(results) == 1
