"""Writes a model's files: one for each engine, and NAME.npz with eager PyTorch's answer."""

import copy
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir import to_edge_transform_and_lower
from torch.utils._pytree import tree_leaves
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.utils import unwrap_tensor_subclass

from benchmarks import models


class _FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names
        if hasattr(model, "config"):
            model.config.use_cache = False

    def forward(self, *tensors: Any) -> Any:
        result = self.model(**dict(zip(self.names, tensors, strict=True)))
        return tree_leaves(result)[0]


class _Quantizer(xnnpack_quantizer.XNNPACKQuantizer):  # type: ignore[misc]
    def transform_for_annotation(self, model: Any) -> Any:
        return model  # The stock rewrite would turn the integers that index a mask into floats.


def to_int8(module: Any, inputs: tuple[Any, ...], is_dynamic: bool) -> Any:
    scheme = xnnpack_quantizer.get_symmetric_quantization_config(True, is_dynamic=is_dynamic)
    graph = torch.export.export(module, inputs).module()
    observed = prepare_pt2e(graph, _Quantizer().set_global(scheme))
    observed(*inputs)
    return convert_pt2e(observed)


def _write_pte(program: Any, stem: Path, kind: str) -> None:
    partitioners = [XnnpackPartitioner()] if kind == "xnnpack" else []
    edge = to_edge_transform_and_lower(program, partitioner=partitioners)
    Path(f"{stem}.{kind}.pte").write_bytes(edge.to_executorch().buffer)


def _write_case(stem: Path, inputs: tuple[Any, ...], answer: Any) -> None:
    arrays = {f"in{index}": tensor.numpy() for index, tensor in enumerate(inputs)}
    np.savez(f"{stem}.npz", out0=answer.numpy(), **arrays)


@torch.no_grad()  # type: ignore[untyped-decorator]
def make(model: models.Model) -> tuple[Any, tuple[Any, ...]]:
    """The module that is exported, with the same weights each time, and its inputs."""
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The statistics of batch norms would depend on it.
    inputs = tuple(map(torch.from_numpy, model.arguments.values()))
    return _FirstOutput(model.make(), list(model.arguments)).eval(), inputs


def _write_openvino_int8(module: Any, inputs: tuple[Any, ...], path: str) -> None:
    """By OpenVINO's own quantizer, with its settings for the kind of model."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import nncf
    import openvino

    onnx = torch.onnx.export(module, inputs, verbose=False).model_proto.SerializeToString()
    kind = None if inputs[0].is_floating_point() else nncf.ModelType.TRANSFORMER
    samples = nncf.Dataset([[tensor.numpy() for tensor in inputs]])
    model = nncf.quantize(openvino.Core().read_model(onnx), samples, model_type=kind, subset_size=1)
    openvino.save_model(model, path, compress_to_fp16=False)


def _export_model(model: models.Model, stem: Path, suffixes: Collection[str]) -> None:
    module, inputs = make(model)
    if ".xml" in suffixes:
        _write_openvino_int8(module, inputs, f"{stem}.xml")
    if model.int8:
        module = to_int8(module, inputs, model.int8 == "dynamic")
    for kind in ("portable", "xnnpack"):
        if f".{kind}.pte" in suffixes:
            _write_pte(torch.export.export(module, inputs), stem, kind)
    if ".onnx" in suffixes:
        torch.onnx.export(module, inputs, f"{stem}.onnx", external_data=False, verbose=False)
    _write_case(stem, inputs, module(*inputs))


class _Decoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__()
        model.generation_config = transformers.GenerationConfig(
            use_cache=True, cache_implementation="static"
        )
        self.cached = transformers.TorchExportableModuleWithStaticCache(model, 1, capacity)

    def forward(self, token: Any, position: Any) -> Any:
        return self.cached(input_ids=token, cache_position=position)


def _export_decoder(decoder: models.Decoder, stem: Path) -> None:
    model = models.pretrained("AutoModelForCausalLM", decoder.repository)
    if decoder.is_int4:
        scheme = {"weight_dtype": torch.int4, "weight_granularity": PerGroup(32)}
        quantize_(model, Int8DynamicActivationIntxWeightConfig(**scheme))
        model = unwrap_tensor_subclass(model)
    module, inputs = _Decoder(model, decoder.capacity), (torch.tensor([[504]]), torch.tensor([0]))
    answer = copy.deepcopy(module)(*inputs)  # A copy, so that the exported cache is empty.
    _write_pte(torch.export.export(module, inputs, strict=True), stem, "xnnpack")
    _write_case(stem, inputs, answer)


def export(stem: Path, suffixes: Collection[str]) -> None:
    """Random weights are seeded, so files that are exported at different times agree."""
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    # An export that is interrupted leaves no partial file under a final name.
    with tempfile.TemporaryDirectory(dir=stem.parent) as folder:
        draft = Path(folder) / stem.name
        if stem.name in models.DECODERS:
            _export_decoder(models.DECODERS[stem.name], draft)
        else:
            _export_model(models.find(stem.name), draft, suffixes)
        for path in list(Path(folder).iterdir()):
            path.replace(stem.parent / path.name)
