"""The models of the comparison, and their export for each engine."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def _pretrained(kind: str, repository: str) -> Any:
    import torch
    import transformers

    return getattr(transformers, kind).from_pretrained(repository, dtype=torch.float32)


def _untrained_mobilenet() -> Any:
    """Its norms are fitted to noise, or its activations would fade to subnormal numbers."""
    import torch
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    model = MobileNetV2ForImageClassification(MobileNetV2Config(tf_padding=False, num_labels=1000))
    for norm in (part for part in model.modules() if isinstance(part, torch.nn.BatchNorm2d)):
        norm.momentum = None
        norm.weight.fill_(0.6)
        norm.bias.fill_(0.6)
    model.train()(torch.randn(4, 3, 224, 224))
    return model


_NOISE = np.random.default_rng(0)
_IMAGE = {"pixel_values": _NOISE.standard_normal((1, 3, 224, 224), np.float32)}

# By name: what makes the model, and its arguments. Its first output is the one that is compared.
MODELS: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
    "mobilenet_v2": (_untrained_mobilenet, _IMAGE),
    "resnet50": (
        lambda: _pretrained("AutoModelForImageClassification", "microsoft/resnet-50"),
        _IMAGE,
    ),
    "vit_base": (
        lambda: _pretrained("AutoModelForImageClassification", "google/vit-base-patch16-224"),
        _IMAGE,
    ),
    "minilm": (
        lambda: _pretrained("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
        {
            "input_ids": _NOISE.integers(30_000, size=(1, 128)),
            "attention_mask": np.array([[1] * 96 + [0] * 32]),
        },
    ),
    "whisper_tiny_encoder": (
        lambda: _pretrained("AutoModel", "openai/whisper-tiny").encoder,
        {"input_features": _NOISE.standard_normal((1, 80, 3000), np.float32)},
    ),
    "distilgpt2": (
        lambda: _pretrained("AutoModelForCausalLM", "distilbert/distilgpt2"),
        {"input_ids": _NOISE.integers(50_000, size=(1, 64))},
    ),
}


def export(name: str, folder: Path) -> None:
    """Write NAME.portable.pte, NAME.xnnpack.pte, NAME.onnx and, last, eager's NAME.npz."""
    import torch
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    make, arguments = MODELS[name]

    class FirstOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = make().eval()
            self.model.config.use_cache = False

        def forward(self, *tensors: Any) -> Any:
            return self.model(**dict(zip(arguments, tensors, strict=True)))[0]

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model, inputs = FirstOutput().eval(), tuple(map(torch.from_numpy, arguments.values()))
    for kind, partitioners in {"portable": [], "xnnpack": [XnnpackPartitioner()]}.items():
        edge = to_edge_transform_and_lower(
            torch.export.export(model, inputs), partitioner=partitioners
        )
        (folder / f"{name}.{kind}.pte").write_bytes(edge.to_executorch().buffer)
    torch.onnx.export(model, inputs, folder / f"{name}.onnx", external_data=False, verbose=False)
    arrays = {f"in{index}": array for index, array in enumerate(arguments.values())}
    np.savez(folder / f"{name}.npz", out0=model(*inputs).numpy(), **arrays)
