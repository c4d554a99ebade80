"""What a method declares. Where executorch.runtime has a function, the name is the same."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pterun import _trees
from pterun.errors import InputError, NotFoundError, UnsupportedError

if TYPE_CHECKING:
    from pterun._native import MethodInfo, Tree, Value

# In the order of pterun_kind.
_KINDS = ("None", "tensor", "int", "float", "bool", "str", "list")


class TensorInfo:
    def __init__(self, value: Value) -> None:
        self._dtype, self._name, self._item_size = value[1:4]
        self._sizes, self._dynamic, self._planned = value[4:7]

    def sizes(self) -> tuple[int, ...]:
        """The shape, or its upper bounds if it is dynamic."""
        return self._sizes

    def is_dynamic(self) -> bool:
        return self._dynamic

    def dtype(self) -> int:
        """The number of ExecuTorch's ScalarType."""
        return self._dtype

    def dtype_name(self) -> str:
        """As numpy and torch spell it: "float32"."""
        return self._name

    def is_memory_planned(self) -> bool:
        return self._planned

    def nbytes(self) -> int:
        return math.prod(self._sizes) * self._item_size

    def __repr__(self) -> str:
        return f"{self._name}{'<=' if self._dynamic else ''}{list(self._sizes)}"


class ValueInfo(NamedTuple):
    """An input or an output of any kind."""

    kind: str  # "tensor", "int", "float", "bool", "str" or "None"
    tensor: TensorInfo | None
    example: int | float | bool | str | None  # What a number or a string was exported with.

    def __repr__(self) -> str:
        return repr(self.tensor) if self.tensor else self.kind


class BufferInfo(NamedTuple):
    """A tensor that lasts between calls."""

    name: str | None  # The file has it under ExecutorchBackendConfig(emit_mutable_buffer_names).
    tensor: TensorInfo
    has_first_contents: bool  # If the file gives none, it starts as zeros.


def _names(values: Sequence[Value]) -> tuple[str | None, ...]:
    return tuple(value[8] or None for value in values)


def _listed(infos: Sequence[ValueInfo], names: Sequence[str | None]) -> str:
    pairs = zip(infos, names, strict=True)
    return ", ".join(f"{name}: {info!r}" if name else repr(info) for info, name in pairs)


def _infos(values: Sequence[Value]) -> tuple[ValueInfo, ...]:
    kinds = [(_KINDS[value[0]], value) for value in values]
    return tuple(ValueInfo(k, TensorInfo(v) if k == "tensor" else None, v[7]) for k, v in kinds)


class MethodMeta:
    def __init__(self, info: MethodInfo) -> None:
        self._name = info[0]
        self.inputs, self.outputs, self._attributes = map(_infos, info[1:4])
        # From each name to the number of instructions that call it.
        self.operators, self.backends = info[4:6]
        # The keys and positions that lead to each: "mask", "past.0.1". None if no key does.
        self.input_names, self.output_names = map(_names, info[1:3])
        # `needs_names`: two inputs that only their keys set apart could take each other's values.
        self._args, self._kwargs, self._result, self.needs_names = info[6]
        self._is_flat = not self._kwargs and all(isinstance(arg, int) for arg in self._args or ())

    def name(self) -> str:
        return self._name

    def num_inputs(self) -> int:
        return len(self.inputs)

    def num_outputs(self) -> int:
        return len(self.outputs)

    def num_attributes(self) -> int:
        return len(self._attributes)

    def input_tensor_meta(self, index: int) -> TensorInfo:
        return self._tensor("input", self.inputs, index)

    def output_tensor_meta(self, index: int) -> TensorInfo:
        return self._tensor("output", self.outputs, index)

    def attribute_tensor_meta(self, index: int) -> TensorInfo:
        return self._tensor("attribute", self._attributes, index)

    def flatten(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        """The inputs in the file's order, from arguments like those that it was exported with.

        That flat list will do as the arguments too, unless the method `needs_names`.
        """
        if not kwargs and (self._is_flat or self._is_flat_call(args)):
            if self.needs_names:
                raise InputError(
                    f"{self._name}: the inputs [{', '.join(filter(None, self.input_names))}] could "
                    f"be swapped if given by position; call it as {self._usage()}"
                )
            return list(args)
        if self._args is None or self._kwargs is None or (kwargs and not self._kwargs):
            raise InputError(
                f"{self._name}: takes no keyword inputs, but got [{', '.join(kwargs)}]; "
                "a file names only those that were given by keyword at export"
            )
        if len(args) != len(self._args):
            raise InputError(
                f"{self._name}: takes {len(self._args)} positional "
                f"input{'' if len(self._args) == 1 else 's'}, but got {len(args)}; "
                f"call it as {self._usage()}"
            )
        flattener = _trees.Flattener(self._name, [info.kind for info in self.inputs])
        for position, tree in enumerate(self._args):
            flattener.add(tree, args[position], str(position))
        flattener.add_entries(self._kwargs, kwargs, "")
        return flattener.inputs

    def unflatten(self, outputs: Sequence[Any]) -> Any:
        """A call's outputs as the exported module returned them, in tuples, lists and dicts."""
        tree = self._result_tree()
        if len(outputs) != len(self.outputs):
            raise InputError(
                f"{self._name}: has {len(self.outputs)} outputs, but got {len(outputs)}"
            )
        return _trees.fill(tree, outputs)

    def _result_tree(self) -> Tree:
        if self._result is None:
            raise UnsupportedError(
                f"{self._name}: the file does not say how its outputs are nested"
            )
        return self._result

    def _is_flat_call(self, args: Sequence[Any]) -> bool:
        return len(args) == len(self.inputs) and not any(map(_trees.is_nested, args))

    def _usage(self) -> str:
        parts = [repr(_trees.fill(tree, self.inputs)) for tree in self._args or ()]
        for key, tree in (self._kwargs or {}).items():
            parts.append(f"{key}={_trees.fill(tree, self.inputs)!r}")
        return f"{self._name}({', '.join(parts)})"

    def _tensor(self, noun: str, infos: Sequence[ValueInfo], index: int) -> TensorInfo:
        if not 0 <= index < len(infos):
            raise NotFoundError(f"{self._name}: there is no {noun} {index}; it has {len(infos)}")
        kind, tensor, _ = infos[index]
        if not tensor:
            raise InputError(f"{self._name}: {noun} {index} is of type {kind}, not a tensor")
        return tensor

    def __repr__(self) -> str:
        inputs = _listed(self.inputs, self.input_names)
        return f"{self._name}({inputs}) -> ({_listed(self.outputs, self.output_names)})"
