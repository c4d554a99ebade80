"""Exports softshrink.pte, which calls the operator of softshrink.c. Needs torch and executorch."""

from pathlib import Path

import torch
from executorch.exir import to_edge
from torch import Tensor, nn

# The exporter replaces an operator with its "out" overload, which is the name to register.
LIBRARY = torch.library.Library("example", "DEF")
LIBRARY.define("softshrink(Tensor x, float threshold) -> Tensor")
LIBRARY.define("softshrink.out(Tensor x, float threshold, *, Tensor(a!) out) -> Tensor(a!)")
LIBRARY.impl("softshrink", nn.functional.softshrink, "CompositeExplicitAutograd")


class Model(nn.Module):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.example.softshrink(x + 2, 0.5)


if __name__ == "__main__":
    program = to_edge(torch.export.export(Model(), (torch.zeros(2, 3),))).to_executorch()
    Path(__file__).with_name("softshrink.pte").write_bytes(program.buffer)
