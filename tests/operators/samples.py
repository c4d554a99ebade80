"""Where each operator's test calls come from: PyTorch's OpInfo samples, and those of families/."""

import functools
import itertools
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from writer import SCALAR_TYPES

FULL = bool(os.environ.get("PTERUN_FULL_SWEEP"))
DTYPES = [dtype for dtype in SCALAR_TYPES if dtype != torch.uint16]
# What a .pte leaves to the out-argument.
_TENSOR_OPTIONS = {"dtype", "layout", "device", "pin_memory"}


@dataclass(frozen=True)
class Samples:
    """How to test one operator. An ATen operator with an OpInfo of its own name needs none."""

    # More OpInfos to record its calls from.
    opinfos: tuple[str, ...] = ()
    # (random, dtype) -> tuples of arguments as the .pte has them, without the out-arguments.
    made: Callable | None = None
    # (*arguments) -> the right answer. The default is eager PyTorch. A call that it refuses with
    # RuntimeError or IndexError is dropped.
    reference: Callable | None = None
    # (arguments, outputs, expected): replaces the comparison, where there is no one right answer.
    check: Callable | None = None
    # Eager's answer for NaN and infinities is undefined, so none are put into the inputs.
    finite: bool = False
    # The positions of the arguments that it writes to. Their new contents are compared too.
    mutates: tuple[int, ...] = ()
    # Its tensors may be as large in the quick mode as in the full sweep.
    large: bool = False
    # Its answer depends on its inputs' layouts, so they are all given row-major.
    row_major: bool = False
    # Calls that must fail: (arguments, a result for the file to declare, a part of the message).
    refused: tuple = ()
    # Whether the OpInfo of its own name counts.
    has_opinfo: bool = True
    # tensor -> what takes its place in the calls that OpInfos make.
    adapt: Callable = lambda tensor: tensor


@dataclass(frozen=True)
class Typed:
    """A made-up call whose result has a dtype that its arguments do not give."""

    arguments: tuple
    dtype: torch.dtype


def _signature(arguments, loose):
    kinds = [(argument.name, str(argument.type)) for argument in arguments]
    return [(name, kind.replace("number", "Tensor") if loose else kind) for name, kind in kinds]


def _as_declared(value, kind):
    """Lets the Tensor and Scalar overloads of an operator share their samples."""
    if kind in ("Tensor", "Optional[Tensor]") and isinstance(value, (bool, int, float)):
        return torch.tensor(value, dtype=torch.float64 if type(value) is float else None)
    if "number" in kind and isinstance(value, torch.Tensor):
        return value.flatten()[0].item() if value.numel() and not value.is_complex() else 2
    return list(value) if isinstance(value, tuple) else value


class AtenOperator:
    """An operator as a .pte names it, and the overload that eager runs in its place."""

    def __init__(self, name):
        self.name, _, overload = name.removeprefix("aten::").partition(".")
        schema = getattr(getattr(torch.ops.aten, self.name), overload or "default")._schema
        self.arguments = [argument for argument in schema.arguments if not argument.is_out]
        self.names = [self.name, *([self.name[:-5]] if self.name.endswith("_copy") else [])]
        packets = [getattr(torch.ops.aten, n) for n in self.names if hasattr(torch.ops.aten, n)]
        overloads = [getattr(packet, n) for packet in packets for n in packet.overloads()]
        self.exact = [overload for overload in overloads if self._matches(overload, loose=False)]
        self.similar = [overload for overload in overloads if self._matches(overload, loose=True)]

    def _matches(self, overload, loose):
        dropped = _TENSOR_OPTIONS - {argument.name for argument in self.arguments}
        kept = [argument for argument in overload._schema.arguments if argument.name not in dropped]
        return _signature(kept, loose) == _signature(self.arguments, loose)

    def bind(self, overload, args, kwargs):
        """The arguments of the .pte's call, and the options that only eager takes."""
        given = dict(zip((a.name for a in overload._schema.arguments), args, strict=False)) | kwargs
        arguments = [
            _as_declared(given.pop(argument.name, argument.default_value), str(argument.type))
            for argument in self.arguments
        ]
        return tuple(arguments), {"dtype": given["dtype"]} if "dtype" in given else {}

    def run(self, *arguments, **options):
        pairs = list(zip(self.arguments, arguments, strict=True))
        named = {argument.name: value for argument, value in pairs if argument.kwarg_only}
        return self.exact[0](*arguments[: len(pairs) - len(named)], **named, **options)


class _Recorder(TorchDispatchMode):
    def __init__(self, operator):
        super().__init__()
        self.operator, self.calls = operator, []

    def __torch_dispatch__(self, overload, types, args=(), kwargs=None):
        if overload in self.operator.similar:
            self.calls.append(self.operator.bind(overload, args, kwargs or {}))
        return overload(*args, **(kwargs or {}))


@functools.cache
def _opinfos():
    from torch.testing._internal.common_methods_invocations import op_db

    return op_db


def _fits_a_file(value, large):
    if isinstance(value, torch.Tensor):
        is_plain = value.layout == torch.strided and value.dtype in SCALAR_TYPES
        return (
            is_plain and value.numel() <= (2**21 if FULL or large else 2**14) and value.dim() <= 16
        )
    if isinstance(value, torch.dtype):
        return value in SCALAR_TYPES
    return not isinstance(value, complex) and not (type(value) is int and abs(value) >= 2**63)


def fits_a_file(*values, large=False):
    return all(_fits_a_file(value, large) for value in tree_leaves(values))


def _choose(inputs, random, count):
    if FULL:
        return list(inputs)
    inputs = list(itertools.islice(inputs, 20 * count))
    return random.sample(inputs, min(count, len(inputs)))


def recorded(operator, samples, random):
    """Yields (arguments, options) for each call that the operator's OpInfos make to it."""
    names = {*operator.names * samples.has_opinfo, *samples.opinfos}
    for info in _opinfos():
        if not names & {info.name, info.name.rpartition(".")[2], info.full_name, info.aten_name}:
            continue
        for dtype in (dtype for dtype in DTYPES if info.supports_dtype(dtype, "cpu")):
            # The methods around these functions inspect the stack, which takes most of a second.
            source = (FULL and info.reference_inputs_func) or info.sample_inputs_func
            with warnings.catch_warnings(action="ignore"):
                inputs = source(info, "cpu", dtype, False)
                chosen = _choose(inputs, random, 12 if dtype == torch.float32 else 3)
                with _Recorder(operator) as recorder:
                    for sample in chosen:
                        info.op(sample.input, *sample.args, **sample.kwargs)
            yield from tree_map_only(torch.Tensor, samples.adapt, recorder.calls)


def made(samples, random):
    """Yields (arguments, options) for the calls that families/ makes up."""
    for dtype in DTYPES * (10 if FULL else 1) if samples.made else []:
        for call in samples.made(random, dtype):
            yield (call.arguments, {"dtype": call.dtype}) if isinstance(call, Typed) else (call, {})


def tensor(shape, dtype, low=-9, high=9):
    """Random elements, from torch's generator, which each test seeds."""
    low = max(low, 0) if dtype == torch.uint8 else low
    return torch.testing.make_tensor(shape, dtype=dtype, device="cpu", low=low, high=high)
