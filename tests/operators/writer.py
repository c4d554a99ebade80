"""Writes small .pte files directly, which takes a millisecond where exporting takes seconds."""

import os
from pathlib import Path

import flatbuffers
import program_generated as pte
import torch

SCALAR_TYPES = {
    torch.uint8: 0, torch.int8: 1, torch.int16: 2, torch.int32: 3, torch.int64: 4,
    torch.float16: 5, torch.float32: 6, torch.float64: 7, torch.complex64: 9, torch.bool: 11,
    torch.complex128: 10, torch.bfloat16: 15, torch.uint16: 27,
}  # fmt: skip
_MEMORY_FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last]
_MEMORY_FORMATS += [torch.channels_last_3d]


def table(kind, **fields):
    made = getattr(pte, kind + "T")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


class _AligningBuilder(flatbuffers.Builder):
    """The schema asks for 16-byte alignment of constants, which the Python bindings ignore."""

    def CreateNumpyVector(self, array):
        self.Prep(16, array.nbytes)
        return super().CreateNumpyVector(array)


class Writer:
    """One method, "forward". Values are named by their index."""

    def __init__(self):
        self.plan = table(
            "ExecutionPlan", name="forward", values=[], inputs=[], outputs=[], operators=[],
            delegates=[], nonConstBufferSizes=[0, 0], chains=[table("Chain", instructions=[])],
        )  # fmt: skip
        self.constants = [table("Buffer", storage=[])]

    def add(self, kind, **fields):
        value = table("EValue", valType=getattr(pte.KernelTypes, kind), val=table(kind, **fields))
        self.plan.values.append(value)
        return len(self.plan.values) - 1

    def tensor(self, like, order=None, constant=False, dynamic=False):
        order = list(range(like.dim())) if order is None else order
        fields = {"sizes": list(like.shape), "dimOrder": order, "shapeDynamism": int(dynamic)}
        if constant:
            flat = torch.empty(like.numel(), dtype=like.dtype)
            flat.copy_(like.permute(order).flatten())
            fields["dataBufferIdx"] = len(self.constants)
            self.constants.append(table("Buffer", storage=flat.view(torch.uint8).numpy()))
        else:
            offset = self.plan.nonConstBufferSizes[1]
            self.plan.nonConstBufferSizes[1] += (like.nbytes // 64 + 1) * 64
            fields["allocationInfo"] = table(
                "AllocationDetails", memoryId=1, memoryOffsetLow=offset
            )
        return self.add("Tensor", scalarType=SCALAR_TYPES[like.dtype], **fields)

    def value(self, value, add_tensor):
        """Any argument of an operator. `add_tensor` decides how its tensors are stored."""
        match value:
            case None:
                return self.add("Null")
            case torch.Tensor():
                return add_tensor(value)
            case bool():
                return self.add("Bool", boolVal=value)
            case int():
                return self.add("Int", intVal=value)
            case float():
                return self.add("Double", doubleVal=value)
            case str():
                return self.add("String", stringVal=value)
            case torch.dtype():
                return self.add("Int", intVal=SCALAR_TYPES[value])
            case torch.memory_format():
                return self.add("Int", intVal=_MEMORY_FORMATS.index(value))
            case [bool(), *_]:
                return self.add("BoolList", items=list(value))
            case [float(), *_]:
                return self.add("DoubleList", items=list(value))
            case [] | [int(), *_]:
                return self.add("IntList", items=[self.value(item, None) for item in value])
        items = [-1 if item is None else add_tensor(item) for item in value]
        return self.add("OptionalTensorList" if -1 in items else "TensorList", items=items)

    def instruction(self, kind, **fields):
        tag, arguments = getattr(pte.InstructionArguments, kind), table(kind, **fields)
        instructions = self.plan.chains[0].instructions
        instructions.append(table("Instruction", instrArgsType=tag, instrArgs=arguments))

    def call(self, operator, arguments):
        name, _, overload = operator.partition(".")
        self.plan.operators.append(table("Operator", name=name, overload=overload))
        self.instruction("KernelCall", opIndex=len(self.plan.operators) - 1, args=arguments)

    def finish(self, **fields):
        program = table("Program", executionPlan=[self.plan], constantBuffer=self.constants)
        if len(self.constants) == 1:
            # Upstream's wheel refuses constants in the flatbuffer, even the placeholder at index 0.
            program.constantBuffer = None
            program.constantSegment = table("SubsegmentOffsets", offsets=[0])
            program.segments = [table("DataSegment")]
        vars(program).update(fields)
        builder = _AligningBuilder()
        builder.Finish(program.Pack(builder), b"ET12")
        return bytes(builder.Output())


def save_as_seed(name, file, most_bytes):
    """Keeps a few small files of each name, if the fuzzer wants them."""
    if (folder := os.environ.get("PTERUN_FUZZ_FOLDER")) and len(file) < most_bytes:
        (corpus := Path(folder, "corpus")).mkdir(parents=True, exist_ok=True)
        (corpus / f"{name}-{len(file) // 8 % 8}").write_bytes(file)
