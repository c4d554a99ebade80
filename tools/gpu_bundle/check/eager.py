"""A model in eager PyTorch, on the very weights that its .pte holds."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch

from tools.gpu_bundle.check import records, storage


def import_graph(path: Path, device: str) -> Any:
    """The function that packing wrote. torch.compile needs it to be in a real module."""
    spec = importlib.util.spec_from_file_location(f"graph_of_{path.stem}", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    vars(module)["DEVICE"] = torch.device(device)
    spec.loader.exec_module(module)
    return module.forward


def inputs_of(data: Path, name: str, device: str) -> list[Any]:
    return [stored.tensor().to(device) for stored in storage.load(data / f"{name}.model").inputs]


def other_inputs(inputs: list[Any]) -> list[Any]:
    return [inputs[0].flip(-1), *inputs[1:]]


class Eager:
    def __init__(self, data: Path, name: str, device: str) -> None:
        self.record: records.Model = storage.load(data / f"{name}.model")
        file = records.mapped(data / f"{name}.portable.pte")
        self.weights = [place.read(file).to(device) for place in self.record.weights]
        self._forward = import_graph(data / f"{name}.py", device)
        self._device = torch.device(device)

    def __call__(self, *inputs: Any) -> Any:
        return self._forward(*self.weights, *inputs)[0]

    def in_bf16(self, *inputs: Any) -> Any:
        with torch.autocast(self._device.type, torch.bfloat16):
            return self(*inputs)

    def compiled(self) -> Any:
        # As a module's parameters are. Or each call would copy them for its CUDA graph.
        for weight in self.weights:
            torch._dynamo.mark_static_address(weight)
        forward, weights = self._forward, self.weights
        return torch.compile(
            lambda *inputs: forward(*weights, *inputs)[0], mode="reduce-overhead", fullgraph=True
        )
