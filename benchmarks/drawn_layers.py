"""Layers of random kinds and shapes, so that a new seed gives cases that nothing was tuned on."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.layer_cases import Case

_CHANNELS = (1, 2, 3, 4, 6, 8, 12, 17, 24, 32, 48, 72, 128, 200, 320, 512)
_SIDES = {1: (5, 30, 200, 2000, 30000), 2: (2, 5, 9, 14, 33, 64, 150, 400), 3: (4, 9, 20, 40)}
_LENGTHS = (1, 2, 3, 5, 8, 13, 20, 33, 64, 100, 257, 600, 2000, 9000, 40000)
_FEWEST_ELEMENTS, _MOST_ELEMENTS, _MOST_PRODUCTS = 50_000, 2_000_000, 400_000_000


class _Layer(NamedTuple):
    description: tuple[Any, ...]
    make: Callable[[], Any]
    shapes: Sequence[Sequence[int]]
    # Multiply-adds or comparisons for each element of the result.
    work: int = 1


def _image(draw: random.Random, axes: int) -> list[int]:
    sides = draw.choices(_SIDES[axes], k=axes)
    return [draw.choice((1, 1, 1, 2, 16, 100)), draw.choice(_CHANNELS), *sides]


def _tensor(draw: random.Random) -> list[int]:
    return draw.choices(_LENGTHS, k=draw.randint(2, 4))


def _convolution(draw: random.Random) -> _Layer:
    axes = draw.choice((1, 1, 2, 2, 2, 2, 3))
    shape = _image(draw, axes)
    inputs = shape[1]
    groups = draw.choice((1, 1, 1, 1, 2, 4, inputs, inputs, max(inputs // 8, 1)))
    outputs = inputs if groups == inputs and draw.random() < 0.7 else draw.choice(_CHANNELS)
    taps = [draw.choice((1, 2, 3, 3, 3, 4, 5, 7, 9, 15, *(32, 251) * (axes == 1)))] * axes
    if axes > 1 and draw.random() < 0.3:
        taps[draw.randrange(axes)] = 1
    stride = draw.choice((1, 1, 1, 2, 2, 3, 4))
    dilation = draw.choice((1, 1, 1, 1, 2, 5)) if stride == 1 else 1
    padding = [(n - 1) * dilation // 2 * draw.choice((0, 1, 1)) for n in taps]
    kind = f"Conv{'Transpose' * (draw.random() < 0.25)}{axes}d"
    arguments = (inputs, outputs, taps, stride, padding)
    return _Layer(
        (kind, *arguments, dilation, groups),
        lambda: getattr(nn, kind)(*arguments, dilation=dilation, groups=groups),
        [shape],
        inputs // groups * math.prod(taps),
    )


def _linear(draw: random.Random) -> _Layer:
    rows, depth, columns = draw.choices(_LENGTHS, k=3)
    return _Layer(("Linear", columns), lambda: nn.Linear(depth, columns), [(rows, depth)], depth)


def _product(draw: random.Random) -> _Layer:
    batch, rows, depth, columns = draw.choices(_LENGTHS, k=4)
    if draw.random() < 0.5:
        shapes = [(batch, rows, depth), (batch, columns, depth)]
        return _Layer(("bmm_turned",), lambda: lambda a, b: a @ b.mT, shapes, depth)
    shapes = [(batch, rows, depth), (batch, depth, columns)]
    return _Layer(("bmm",), lambda: torch.bmm, shapes, depth)


def _pooling(draw: random.Random) -> _Layer:
    axes, kind = draw.choice((1, 2, 2, 2, 3)), draw.choice(("Max", "Avg"))
    shape = _image(draw, axes)
    if draw.random() < 0.25:
        name, size = f"Adaptive{kind}Pool{axes}d", draw.choice((1, 2, 7, 16))
        return _Layer((name, size), lambda: getattr(nn, name)(size), [shape])
    name, taps = f"{kind}Pool{axes}d", draw.choice((2, 2, 3, 3, 4, 5, 9))
    window = (taps, draw.choice((1, 2, taps)), draw.choice((0, taps // 2)))
    return _Layer((name, *window), lambda: getattr(nn, name)(*window), [shape], 10 * taps**axes)


def _resizing(draw: random.Random) -> _Layer:
    axes, factor = draw.choice((1, 2, 2, 2, 3)), draw.choice((0.25, 0.5, 0.7, 1.5, 2, 2, 4))
    smooth = {1: ("linear",), 2: ("bilinear", "bilinear", "bicubic"), 3: ("trilinear",)}[axes]
    mode = draw.choice(("nearest", *smooth))
    # An XNNPACK file keeps only the sizes, so they must decide the positions.
    options = {"scale_factor": factor, "mode": mode, "recompute_scale_factor": True}
    return _Layer((mode, factor), lambda: nn.Upsample(**options), [_image(draw, axes)])


def _padding(draw: random.Random) -> _Layer:
    axes, amount = draw.randint(1, 3), draw.choice((1, 1, 3))
    mode = draw.choice(("constant", "constant", "reflect", "replicate", "circular"))
    amounts = [amount] * 2 * axes
    return _Layer((mode, amount), lambda: lambda x: F.pad(x, amounts, mode), [_image(draw, axes)])


def _norm(draw: random.Random) -> _Layer:
    axes = draw.randint(1, 3)
    shape = _image(draw, axes)
    kind, *arguments = draw.choice(
        [
            (f"BatchNorm{axes}d", shape[1]),
            (f"InstanceNorm{axes}d", shape[1]),
            ("GroupNorm", draw.choice((1, 4, 32)), shape[1]),
            ("LayerNorm", shape[-1]),
            ("RMSNorm", shape[-1]),
        ]
    )
    return _Layer((kind, *arguments), lambda: getattr(nn, str(kind))(*arguments), [shape])


_ALONG_AN_AXIS: dict[str, Callable[[Any, int], Any]] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "amax": torch.amax,
    "argmax": torch.argmax,
    "var": torch.var,
    "softmax": torch.softmax,
    "log_softmax": torch.log_softmax,
    "cumsum": torch.cumsum,
    "normalize": lambda x, axis: F.normalize(x, dim=axis),
    "top_2": lambda x, axis: x.topk(2, axis)[0],
    "flip": lambda x, axis: x.flip(axis),
    "roll": lambda x, axis: x.roll(1, axis),
    "cat": lambda x, axis: torch.cat([x, x.narrow(axis, 0, 1)], axis),
    "stack": lambda x, axis: torch.stack([x, x], axis + 1),
    "reorder": lambda x, axis: x.index_select(
        axis, torch.arange(x.shape[axis]) * 7 % x.shape[axis]
    ),
}


def _along_an_axis(draw: random.Random) -> _Layer:
    name, shape = draw.choice(list(_ALONG_AN_AXIS)), _tensor(draw)
    axis = draw.choice([i for i, size in enumerate(shape) if size > 1] or [0])
    return _Layer((name, axis), lambda: lambda x: _ALONG_AN_AXIS[name](x, axis), [shape])


def _permutation(draw: random.Random) -> _Layer:
    shape = [size + 1 for size in _tensor(draw)]
    order = list(range(len(shape)))
    while order == sorted(order):
        draw.shuffle(order)
    return _Layer(("permute", order), lambda: lambda x: x.permute(order).contiguous(), [shape])


def _broadcast(draw: random.Random) -> _Layer:
    shape = _tensor(draw)
    shapes = [[size if draw.random() < chance else 1 for size in shape] for chance in (0.8, 0.5)]
    return _Layer(("multiply",), lambda: torch.mul, shapes)


_KINDS = {
    "convolutions": (_convolution,) * 3,
    "products": (_linear, _product),
    "windows": (_pooling, _resizing, _padding),
    "axes": (_norm, _along_an_axis, _along_an_axis, _along_an_axis, _permutation, _broadcast),
}


def _fits(layer: _Layer) -> bool:
    """Whether PyTorch takes it, and it is neither too small to time nor too large to wait for."""
    elements = sum(map(math.prod, layer.shapes))
    if elements > _MOST_ELEMENTS:
        return False
    try:
        with torch.device("meta"):
            function = layer.make()
            results = function(*map(torch.empty, layer.shapes)).numel()
    except (RuntimeError, ValueError, ZeroDivisionError):  # The last, to resize to nothing.
        return False
    weights = sum(p.numel() for p in getattr(function, "parameters", list)())
    is_large = (
        elements + results + weights > _MOST_ELEMENTS or results * layer.work > _MOST_PRODUCTS
    )
    return bool(results > 0 and elements + results + weights >= _FEWEST_ELEMENTS and not is_large)


def _name(layer: _Layer) -> str:
    parts = (*layer.description, "on", *layer.shapes)
    return "_".join("x".join(map(str, p)) if isinstance(p, list | tuple) else str(p) for p in parts)


def _case(layer: _Layer) -> Case:
    return lambda: (layer.make(), *map(torch.randn, layer.shapes))


def drawn_families(seed: int, count: int) -> dict[str, dict[str, Case]]:
    """A case's name says all about it, so seeds can share a folder of exported files."""
    draw = random.Random(seed)
    kinds = [(family, kind) for family, some in _KINDS.items() for kind in some]
    families: dict[str, dict[str, Case]] = {family: {} for family in _KINDS}
    for index in range(count):
        family, kind = kinds[index % len(kinds)]
        while not _fits(layer := kind(draw)) or _name(layer) in families[family]:
            pass
        families[family][_name(layer)] = _case(layer)
    return families
