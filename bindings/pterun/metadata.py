"""What a method declares about its inputs and outputs. The names are executorch.runtime's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pterun.errors import InputError

if TYPE_CHECKING:
    from pterun._native import ValueInfo

# In the order of pterun_kind.
_KINDS = ("None", "tensor", "int", "float", "bool", "str", "list")


class TensorInfo:
    def __init__(self, info: ValueInfo) -> None:
        _, self._dtype, self._name, self._item_size, self._sizes, self._dynamic, self._planned = (
            info
        )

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


class MethodMeta:
    def __init__(
        self, name: str, inputs: Sequence[ValueInfo], outputs: Sequence[ValueInfo]
    ) -> None:
        self._name = name
        self._inputs = inputs
        self._outputs = outputs

    def name(self) -> str:
        return self._name

    def num_inputs(self) -> int:
        return len(self._inputs)

    def num_outputs(self) -> int:
        return len(self._outputs)

    def input_tensor_meta(self, index: int) -> TensorInfo:
        return self._tensor("input", self._inputs, index)

    def output_tensor_meta(self, index: int) -> TensorInfo:
        return self._tensor("output", self._outputs, index)

    def _tensor(self, noun: str, infos: Sequence[ValueInfo], index: int) -> TensorInfo:
        if not 0 <= index < len(infos):
            raise InputError(f"{self._name}: there is no {noun} {index}; it has {len(infos)}")
        if (kind := _KINDS[infos[index][0]]) != "tensor":
            raise InputError(f"{self._name}: {noun} {index} is of type {kind}, not a tensor")
        return TensorInfo(infos[index])

    def __repr__(self) -> str:
        return f"{self._name}({_describe(self._inputs)}) -> ({_describe(self._outputs)})"


def _describe(infos: Sequence[ValueInfo]) -> str:
    return ", ".join(
        repr(TensorInfo(info)) if _KINDS[info[0]] == "tensor" else _KINDS[info[0]] for info in infos
    )
