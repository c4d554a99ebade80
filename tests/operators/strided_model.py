"""Runs a model eagerly, and writes the file that the exporter makes of it.

The exporter turns each view into a row-major copy and traces the model again, so every tensor here
has a twin from that second run, whose layout the file declares.
"""

import torch
from samples import AtenOperator
from writer import Writer

import pterun

VIEWS = {
    "as_strided": "out", "diagonal": "out", "expand": "out", "permute": "out", "select": "int_out",
    "slice": "Tensor_out", "split_with_sizes": "out", "squeeze": "dims_out", "unbind": "int_out",
    "unfold": "out", "unsqueeze": "out", "view": "out",
}  # fmt: skip


def row_major(x):
    return x.clone(memory_format=torch.contiguous_format)


class StridedModel:
    """Its methods take and give eager's tensors. Any other tensor becomes a constant."""

    def __init__(self, x, dynamic=False):
        self.writer, self.input, self.dynamic = Writer(), x, dynamic
        self.twins, self.ids = {}, {}
        self.writer.plan.inputs = [self._declare(x, x)]

    def _declare(self, x, twin):
        self.twins[x] = twin
        self.ids[x] = self.writer.tensor(twin, list(twin.dim_order()), dynamic=self.dynamic)
        return self.ids[x]

    def _id(self, x):
        if x in self.ids:
            return self.ids[x]
        return self.writer.tensor(x, list(x.dim_order()), constant=True)

    def _write(self, name, arguments, results, twins):
        ids = [self.writer.value(argument, self._id) for argument in arguments]
        if isinstance(results, torch.Tensor):
            ids += [self._declare(results, twins)] * 2
        else:
            outputs = [self._declare(*pair) for pair in zip(results, twins, strict=True)]
            listed = self.writer.add("TensorList", items=outputs)
            ids += [listed, listed] if isinstance(results, list) else [*outputs, listed]
        self.writer.call(name, ids)
        return results

    def _twin(self, argument):
        if isinstance(argument, list):
            return [self._twin(item) for item in argument]
        return self.twins.get(argument, argument) if torch.is_tensor(argument) else argument

    def view(self, name, x, *arguments):
        # Only eager takes expand's last argument by keyword.
        results = getattr(torch.ops.aten, name)(x, *arguments[: 1 if name == "expand" else None])
        twins = row_major(results) if torch.is_tensor(results) else [*map(row_major, results)]
        return self._write(f"aten::{name}_copy.{VIEWS[name]}", (x, *arguments), results, twins)

    def call(self, name, *arguments):
        run = AtenOperator("aten::" + name).run
        twins = run(*map(self._twin, arguments))
        return self._write("aten::" + name, arguments, run(*arguments), twins)

    def clone(self, x, layout=torch.preserve_format):
        """As a default export writes it. call("clone.out", ...) is as with _skip_dim_order."""
        twin = self.twins[x].clone(memory_format=layout)
        arguments = x, False, list(twin.dim_order())
        result = x.clone(memory_format=layout)
        return self._write("dim_order_ops::_clone_dim_order.out", arguments, result, twin)

    def empty_like(self, x, layout):
        """The exporter writes a row-major `empty`, whatever the layout."""
        arguments = list(x.shape), list(range(x.dim()))
        result, twin = torch.empty_like(x, memory_format=layout), torch.empty(x.shape)
        return self._write("dim_order_ops::_empty_dim_order.out", arguments, result, twin)

    def load(self, output):
        self.writer.plan.outputs = [self.ids[output]]
        return pterun.load(self.writer.finish()).load_method("forward")

    def check(self, output):
        torch.testing.assert_close(self.load(output).execute([self.input])[0], output)
