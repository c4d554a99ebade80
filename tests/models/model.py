"""What describes a model to check, and helpers to build one."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn


@dataclass
class Method:
    module: nn.Module
    # The first is exported. A module with state sees them in order.
    calls: list[tuple]
    dynamic_shapes: Any = None
    strict: bool = False


@dataclass
class Model:
    methods: dict[str, Method]
    formats: tuple[str, ...] = ("portable", "xnnpack")
    # Half precision or quantized: upstream's runtime sets the bar.
    approximate: bool = False


def single(module, calls, dynamic_shapes=None, strict=False, **options):
    return Model({"forward": Method(module, calls, dynamic_shapes, strict)}, **options)


class Positional(nn.Module):
    """Calls a transformers model with the named inputs, and returns the named outputs."""

    def __init__(self, model, inputs, outputs, **fixed):
        super().__init__()
        self.model, self.fixed = model, fixed
        self.inputs, self.outputs = inputs.split(), outputs.split()

    def forward(self, *values):
        result = self.model(**dict(zip(self.inputs, values, strict=True)), **self.fixed)
        return tuple(result[name] for name in self.outputs)


def randomized(module):
    """Stock weights are tiny, zero or one, which would hide a fault in most branches."""
    for parameter in module.parameters():
        if parameter.dim() > 1:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
        else:
            parameter.add_(torch.randn_like(parameter) / 10)
    for name, buffer in module.named_buffers():
        if name.endswith("running_mean"):
            buffer.normal_(std=0.1)
        elif name.endswith("running_var"):
            buffer.uniform_(0.5, 1.5)
    return module.eval()
