"""Turns a model and its .pte files into what the bundle holds: no large weight, and plain torch."""

import hashlib
import re
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import program_generated as pte
import torch

from tools.gpu_bundle.check import records, storage
from tools.gpu_bundle.check.eager import import_graph
from tools.gpu_bundle.check.hollow import Fill, HollowFile
from tools.gpu_bundle.check.records import Place, Stored

_LARGE_BYTES = 1 << 14
_ELEMENT_BYTES = {"BOOL": 1, "INT": 4, "FLOAT": 4, "LONG": 8, "DOUBLE": 8}


def _constants(file: bytes) -> list[tuple[int, int, bool]]:
    """The offset and size of each, and whether it is float32, as a float delegate's all are."""
    program = pte.ProgramT.InitFromPackedBuf(file)
    base = struct.unpack_from("<Q", file, 24)[0]
    segments = [(base + segment.offset, segment.size) for segment in program.segments]
    found = {segments[named.segmentIndex]: True for named in program.namedData or []}
    start, _ = segments[program.constantSegment.segmentIndex]
    sizes = {getattr(pte.ScalarType, name): size for name, size in _ELEMENT_BYTES.items()}
    for value in program.executionPlan[0].values:
        if getattr(value.val, "dataBufferIdx", 0) and not value.val.allocationInfo:
            offset = start + int(program.constantSegment.offsets[value.val.dataBufferIdx])
            size = int(np.prod(value.val.sizes)) * sizes[value.val.scalarType]
            found[offset, size] = value.val.scalarType == pte.ScalarType.FLOAT
    return [(offset, size, is_float) for (offset, size), is_float in found.items()]


def _filled(file: bytes, fills: Iterable[Fill]) -> bytearray:
    return bytearray().join(HollowFile.of(file, fills).chunks())


def _plain_torch(program: Any) -> str:
    """A module whose forward takes the weights that the graph reads, and then the inputs."""
    graph = program.graph
    for node in reversed(graph.nodes):
        is_unused = not node.users and (node.op == "placeholder" or not node.is_impure())
        if is_unused or "_assert_" in str(node.target):
            graph.erase_node(node)
        elif node.target is torch.ops.aten.view.default:
            node.target = torch.ops.aten.reshape.default  # The GPU's attention has other strides.
    code: str = graph.python_code("self").src
    code = code[code.index("def forward") :].replace("forward(self, ", "forward(")
    code = re.sub(r"device\(type='cpu'\)", "DEVICE", code)
    return f"from math import inf, nan\n\nimport torch\n\n\n{code}\n"


def _fit_norms(module: Any, inputs: list[Any]) -> None:
    """To the new weights, or the activations would fade or explode."""
    norms = [part for part in module.modules() if isinstance(part, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
    if norms:
        module(torch.randn(4, *inputs[0].shape[1:], generator=torch.Generator().manual_seed(0)))
    module.eval()


def _write_undelegated(module: Any, inputs: list[Any], file: bytes, stem: Path) -> None:
    program = torch.export.export(module, tuple(inputs))
    tensors = {**module.state_dict(keep_vars=True), **program.constants}
    names = {spec.arg.name: spec.target for spec in program.graph_signature.input_specs}
    Path(f"{stem}.py").write_text(_plain_torch(program))
    read = [names[node.name] for node in program.graph.find_nodes(op="placeholder")]
    weights = [tensors[name] for name in read if name]

    def digest(data: Any) -> bytes:
        return hashlib.sha256(data).digest()

    view = memoryview(file)
    offsets = {digest(view[at : at + size]): at for at, size, _ in _constants(file)}
    places, fills = [], set()
    for name, weight in zip(read, weights, strict=False):
        if (offset := offsets.get(digest(records.bytes_of(weight)))) is None:
            raise SystemExit(f"{stem.name}.portable.pte lacks {name}; remove it to export it again")
        places.append(Place(offset, records.dtype_name(weight), tuple(weight.shape)))
        if weight.dtype == torch.float32 and weight.dim() > 1 and weight.nbytes >= _LARGE_BYTES:
            depth = weight[0].numel() if len(weight) > 1 else weight.shape[-1]
            fills.add(Fill(offset, weight.nbytes, "float32", 0, depth**-0.5))

    filled = _filled(file, fills)
    for place, weight in zip(places, weights, strict=True):
        weight.copy_(place.read(filled))
    _fit_norms(module, inputs)
    for place, weight in zip(places, weights, strict=True):
        place.read(filled).copy_(weight)

    answer = module(*inputs)
    forward = import_graph(Path(f"{stem}.py"), "cpu")
    torch.testing.assert_close(forward(*(at.read(filled) for at in places), *inputs)[0], answer)
    record = records.Model(places, [*map(Stored.of, inputs)], Stored.of(records.sample(answer)))
    storage.save(Path(f"{stem}.model"), record)
    storage.save(Path(f"{stem}.portable.hollow"), HollowFile.of(filled, fills))


def _write_delegated(file: bytes, stem: Path) -> None:
    """Each large weight becomes noise that is as large."""
    fills = []
    for offset, size, is_float in _constants(file):
        if is_float and size >= _LARGE_BYTES:
            values = np.frombuffer(file, np.float32, size // 4, offset)
            if np.abs(values).max() < 1e4:  # Not a mask.
                fills.append(Fill(offset, size, "float32", 0, float(values.std())))
    storage.save(Path(f"{stem}.xnnpack.hollow"), HollowFile.of(file, fills))


def write(module: Any, inputs: list[Any], files: Mapping[str, bytes], stem: Path) -> None:
    """`files` are the module's exports, "portable" and "xnnpack". Its weights are overwritten."""
    with torch.no_grad():
        _write_undelegated(module.eval(), inputs, files["portable"], stem)
    _write_delegated(files["xnnpack"], stem)
