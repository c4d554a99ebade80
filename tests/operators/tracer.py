"""Writes a program of several calls while it runs them eagerly."""

import pytest
import torch
from emulated import execute
from samples import AtenOperator
from torch.utils._pytree import tree_leaves
from writer import Writer, save_as_seed

import pterun


class Tracer:
    """Tensors that are neither inputs nor results become constants."""

    def __init__(self, inputs, dynamic=True):
        self.writer, self.dynamic = Writer(), dynamic
        self.ids = {x: self.writer.tensor(x, dynamic=dynamic) for x in inputs}
        self.writer.plan.inputs = list(self.ids.values())

    def _id(self, tensor):
        return self.ids[tensor] if tensor in self.ids else self.writer.tensor(tensor, constant=True)

    def __call__(self, name, *arguments):
        """Calls an ATen operator."""
        return self.write("aten::" + name, arguments, AtenOperator("aten::" + name).run(*arguments))

    def write(self, name, arguments, result):
        """Writes any call, and takes `result` as what it gives."""
        ids = [self.writer.value(argument, self._id) for argument in arguments]
        result = tuple(x.clone() for x in result) if isinstance(result, tuple) else result.clone()
        for x in tree_leaves(result):
            self.ids[x] = self.writer.tensor(x, dynamic=self.dynamic)
        outputs = self.writer.plan.outputs = [self.ids[x] for x in tree_leaves(result)]
        returned = self.writer.add("TensorList", items=outputs) if outputs[1:] else outputs[0]
        self.writer.call(name, [*ids, *outputs, returned])
        return result

    def finish(self, outputs=None):
        """The file. Unless told, it returns what the last call gave."""
        if outputs is not None:
            self.writer.plan.outputs = [self.ids[x] for x in outputs]
        file = self.writer.finish()
        save_as_seed(f"graph-{len(self.ids)}", file, 16_000)
        return file


def trace(function, *inputs):
    """The file of function(tracer, *inputs), and eager's result."""
    tracer = Tracer(inputs)
    result = function(tracer, *inputs)
    return tracer.finish(), result


def seeded(count):
    return pytest.mark.parametrize("pick", range(count), indirect=True)


def assert_near(actual, expected, bound):
    limit = bound * expected.abs().max().item()
    torch.testing.assert_close(actual.double(), expected.double(), rtol=0, atol=limit)


def assert_matches(file, function, *inputs, **options):
    torch.testing.assert_close(execute(file, inputs)[0], trace(function, *inputs)[1], **options)


def assert_threads_change_no_bit(file, inputs):
    """In the native runtime."""
    threads, results = pterun.get_num_threads(), []
    try:
        # It is loaded with the fewest threads, so its scratch memory must not depend on them.
        pterun.set_num_threads(1)
        method = pterun.load(file).load_method("forward")
        for count in (1, 7):
            pterun.set_num_threads(count)
            results += method.execute(inputs)
    finally:
        pterun.set_num_threads(threads)
    assert torch.equal(*results)


def operators_called(file, inputs):
    """By the native runtime, without their namespaces."""
    events = pterun.load(file).load_method("forward").profile(inputs)
    return [event.operator.split("::")[1] for event in events]
