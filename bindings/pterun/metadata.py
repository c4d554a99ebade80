"""What a method declares. The names of the functions are executorch.runtime's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from pterun.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from pterun._native import MethodInfo, Value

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


def _infos(values: Sequence[Value]) -> tuple[ValueInfo, ...]:
    kinds = [(_KINDS[value[0]], value) for value in values]
    return tuple(ValueInfo(k, TensorInfo(v) if k == "tensor" else None, v[7]) for k, v in kinds)


class MethodMeta:
    def __init__(self, info: MethodInfo) -> None:
        self._name = info[0]
        self.inputs, self.outputs, self._attributes = map(_infos, info[1:4])
        # From each name to the number of instructions that call it.
        self.operators, self.backends = info[4:6]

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

    def _tensor(self, noun: str, infos: Sequence[ValueInfo], index: int) -> TensorInfo:
        if not 0 <= index < len(infos):
            raise NotFoundError(f"{self._name}: there is no {noun} {index}; it has {len(infos)}")
        kind, tensor, _ = infos[index]
        if not tensor:
            raise InputError(f"{self._name}: {noun} {index} is of type {kind}, not a tensor")
        return tensor

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(repr, side)) for side in (self.inputs, self.outputs))
        return f"{self._name}({inputs}) -> ({outputs})"
