"""A program of one call, with its tensors stored in randomly chosen ways."""

import random as random_module

import emulated
import torch
from torch.utils._pytree import tree_leaves
from writer import Writer, save_as_seed


def _order(tensor, random):
    axes = list(range(tensor.dim()))
    return random.sample(axes, len(axes)) if random and random.random() < 0.5 else axes


def write(name, arguments, result, mutates=(), random=None):
    """The file and its inputs. It returns the mutated arguments and then the results.

    `result` gives the outputs' shapes. Without `random` every tensor is a row-major input.
    """
    writer, inputs = Writer(), []
    dynamic = bool(random) and random.random() < 0.25

    def add_input(tensor):
        inputs.append(tensor)
        writer.plan.inputs.append(writer.tensor(tensor, _order(tensor, random), dynamic=dynamic))
        return writer.plan.inputs[-1]

    def add_with_gaps(tensor):
        """As every other position of a larger input, so that the operator gets a sparse view."""
        axis = random.randrange(tensor.dim())
        larger = torch.stack([torch.ones_like(tensor), tensor], axis + 1).flatten(axis, axis + 1)
        ids = [writer.value(argument, add_input) for argument in (larger, axis, 1, None, 2)]
        view = writer.tensor(tensor, dynamic=dynamic)
        writer.call("aten::slice_copy.Tensor_out", [*ids, view, view])
        return view

    def add_either(tensor):
        if random and inputs and random.random() < 0.4:
            return writer.tensor(tensor, _order(tensor, random), constant=True)
        if random and 0 < tensor.dim() < 16 and random.random() < 0.2:
            return add_with_gaps(tensor)
        return add_input(tensor)

    def add_output(value):
        if not isinstance(value, torch.Tensor):
            return writer.value(type(value)(), None)
        return writer.tensor(value, _order(value, random), dynamic=dynamic)

    ids = [
        writer.value(argument, add_input if position in mutates else add_either)
        for position, argument in enumerate(arguments)
    ]
    add_input(torch.zeros(1))  # Torch in gives torch out, also where the call takes no tensor.
    changed = [ids[position] for position in mutates]
    outputs = [] if name.endswith("_") else [add_output(leaf) for leaf in tree_leaves(result)]
    if name.endswith("_"):
        ids.append(changed[0])
    elif name == "executorch_prim::et_copy_index.tensor":
        ids = outputs + ids
    elif isinstance(result, list):
        ids += [writer.add("TensorList", items=outputs)] * 2
    elif isinstance(result, tuple):
        ids += [*outputs, writer.add("TensorList", items=outputs)]
    else:
        ids += outputs * (2 if isinstance(result, torch.Tensor) else 1)
    writer.call(name, ids)
    writer.plan.outputs = changed + outputs
    return writer.finish(), inputs


def run(name, arguments, result, mutates=(), seed=0, execute=emulated.execute):
    random = None if seed is None else random_module.Random(seed)
    file, inputs = write(name, arguments, result, mutates, random)
    save_as_seed(name, file, 3000)
    return execute(file, inputs)
