"""Writes a Llama with the calls that `export_llm` gives for int4 weights, once they are loaded.

That takes a second, where exporting a billion weights takes many minutes and gigabytes.
"""

from pathlib import Path
from typing import Any

import torch

from tools.gpu_bundle.check import storage
from tools.gpu_bundle.check.records import Llama
from tools.gpu_bundle.segmented_writer import Number, SegmentedWriter, Tensor

_INT4_DEVIATION = 4.2
_ROPE_BASE = 500_000


class _Decoder(SegmentedWriter):
    def __init__(self, llama: Llama) -> None:
        super().__init__()
        self.llama = llama
        tokens = self.tensor(1, Number(0, llama.context - 1), dtype=torch.int64)
        self.position = self.tensor(1, dtype=torch.int64)
        self.count = self.number("aten::sym_size.int", llama.context - 1, tokens, 1)
        self.epsilon = self.constant("epsilon", torch.tensor([llama.epsilon]))
        x = self.call(
            "quantized_decomposed::embedding_byte.dtype_out",
            self.tensor(1, self.count, llama.width),
            self.noise("table", "int8", llama.vocabulary, llama.width),
            self.noise("table scales", "float32", llama.vocabulary, mean=1 / 74),
            None, -128, 127, tokens, torch.float32,
        )  # fmt: skip
        self.cos, self.sin = self.rotations()
        for layer in range(llama.layers):
            x = self.add(x, self.attend(layer, self.norm(f"{layer} attention norm", x)))
            x = self.add(x, self.feed(layer, self.norm(f"{layer} feed norm", x)))
        last = self.call("aten::select_copy.int_out", self.tensor(1, llama.width), x, 1, -1)
        logits = self.linear("head", self.norm("norm", last), llama.vocabulary)
        self.writer.plan.inputs = [tokens.id, self.position.id]
        self.writer.plan.outputs = [logits.id]

    def map(self, operator: str, x: Tensor, *rest: Any) -> Tensor:
        return self.call(f"aten::{operator}.out", self.tensor(*x.shape), x, *rest)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return self.map("add", x, y, 1)

    def view(self, x: Tensor, *shape: Any) -> Tensor:
        return self.call("aten::view_copy.out", self.tensor(*shape), x, list(shape))

    def start(self) -> Number:
        """The exporter reads the position again for each use."""
        scalar = self.tensor(dtype=torch.int64)
        self.call("aten::select_copy.int_out", scalar, self.position, 0, 0)
        return self.number("aten::_local_scalar_dense", 0, scalar)

    def rotations(self) -> list[Tensor]:
        pairs, start = self.llama.channels // 2, self.start()
        end = self.number("executorch_prim::add.Scalar", 0, start, self.count)
        speeds = _ROPE_BASE ** -(torch.arange(pairs) / pairs)
        angles = torch.arange(self.llama.context)[:, None] * speeds
        tables = self.constant("cos", angles.cos()), self.constant("sin", angles.sin())
        return [
            self.call(
                "aten::slice_copy.Tensor_out", self.tensor(self.count, pairs), x, 0, start, end, 1
            )
            for x in tables
        ]

    def norm(self, name: str, x: Tensor) -> Tensor:
        squares = self.map("mul", x, x)
        mean = self.call("aten::mean.out", self.tensor(*x.shape[:-1], 1), squares, [-1], True, None)
        scaled = self.map("mul", x, self.map("rsqrt", self.add(mean, self.epsilon)))
        return self.map("mul", scaled, self.noise(name, "float32", self.llama.width, mean=1))

    def linear(self, name: str, x: Tensor, outputs: int) -> Tensor:
        depth = x.shape[-1]
        scale, blocks = depth**-0.5 / _INT4_DEVIATION, depth // self.llama.block
        return self.call(
            "pterun::quantized_weight_linear", self.tensor(*x.shape[:-1], outputs), x,
            self.noise(name, "int4", outputs, depth // 2),
            self.noise(f"{name} scales", "bfloat16", outputs, blocks, mean=scale),
            None, None, None, depth, int(self.llama.rounds_activations),
        )  # fmt: skip

    def rotate(self, x: Tensor) -> Tensor:
        halves = (*x.shape[:-1], x.shape[-1] // 2)
        pairs = self.view(x, *halves, 2)

        def half(index: int) -> Tensor:
            part = self.tensor(*halves, 1)
            self.call("aten::slice_copy.Tensor_out", part, pairs, 4, index, index + 1, 1)
            return self.call("aten::squeeze_copy.dims_out", self.tensor(*halves), part, [4])

        real, imaginary = half(0), half(1)
        cos, sin = (self.view(y, 1, self.count, 1, halves[-1]) for y in (self.cos, self.sin))
        turned = (
            self.map("sub", self.map("mul", real, cos), self.map("mul", imaginary, sin), 1),
            self.add(self.map("mul", real, sin), self.map("mul", imaginary, cos)),
        )
        parts = [
            self.call("aten::unsqueeze_copy.out", self.tensor(*halves, 1), y, 4) for y in turned
        ]
        return self.view(self.call("aten::cat.out", self.tensor(*halves, 2), parts, 4), *x.shape)

    def attend(self, layer: int, x: Tensor) -> Tensor:
        llama, channels = self.llama, self.llama.channels
        query, key, value = (
            self.view(self.linear(f"{layer} {name}", x, n * channels), 1, self.count, n, channels)
            for name, n in (("q", llama.heads), ("k", llama.key_heads), ("v", llama.key_heads))
        )
        query, key, start = self.rotate(query), self.rotate(key), self.start()
        caches = [self.tensor(1, llama.context, llama.key_heads, channels) for _ in range(2)]
        for entries, cache in zip((key, value), caches, strict=True):
            self.call("llama::update_cache.out", self.tensor(1), entries, cache, start)
        arguments = query, *caches, self.start(), None, 0.0, True, None
        mixed = self.call("llama::custom_sdpa.out", self.tensor(*query.shape), *arguments)
        return self.linear(f"{layer} o", self.view(mixed, *x.shape), llama.width)

    def feed(self, layer: int, x: Tensor) -> Tensor:
        gate = self.linear(f"{layer} gate", x, self.llama.hidden)
        gate = self.map("mul", gate, self.map("sigmoid", gate))
        hidden = self.map("mul", gate, self.linear(f"{layer} up", x, self.llama.hidden))
        return self.linear(f"{layer} down", hidden, self.llama.width)


def write(llama: Llama, stem: Path) -> None:
    hollow, places = _Decoder(llama).finish()
    storage.save(Path(f"{stem}.hollow"), hollow)
    storage.save(Path(f"{stem}.llama"), (llama, places))
