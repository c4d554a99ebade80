"""Llamas with int4 weights and a KV cache."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from tools.gpu_bundle.check import storage
from tools.gpu_bundle.check.cases import (
    TOLERANCE,
    Case,
    Setup,
    assert_as_close_as,
    assert_same_bits,
    assert_within,
)
from tools.gpu_bundle.check.records import Llama, Place, mapped
from tools.gpu_bundle.check.results import Figures
from tools.gpu_bundle.check.timing import milliseconds

LARGE = "llama_1b"


def _rounded_to_int8(x: Any) -> Any:
    low, high = x.amin(-1, True).clamp(max=0), x.amax(-1, True).clamp(min=0)
    step = (high - low) / 255
    zero = (-128 - low / step).round()
    return (((x / step).round() + zero).clamp(-128, 127) - zero) * step


class EagerLlama:
    """Keeps no cache: it takes a whole text, and gives the logits after the chosen tokens."""

    def __init__(self, setup: Setup, name: str) -> None:
        self.shape: Llama
        self.shape, places = storage.load(setup.data / f"{name}.llama")
        file = mapped(setup.data / f"{name}.pte")
        self._weights = {key: at.read(file).to(setup.torch_device) for key, at in places.items()}

    def _linear(self, name: str, x: Any, rounds: bool) -> Any:
        pairs, scales = self._weights[name], self._weights[f"{name} scales"]
        levels = torch.stack([pairs & 15, pairs >> 4], -1).view(*scales.shape, -1).float().sub_(8)
        weight = levels.mul_(scales[..., None].float()).flatten(1)
        return F.linear(_rounded_to_int8(x) if rounds else x, weight)

    def _norm(self, name: str, x: Any) -> Any:
        return F.rms_norm(x, [self.shape.width], self._weights[name], self.shape.epsilon)

    def _heads(self, x: Any, rotates: bool) -> Any:
        x = x.view(len(x), -1, self.shape.channels)
        if rotates:
            turns = torch.complex(self._weights["cos"], self._weights["sin"])[: len(x), None]
            x = torch.view_as_real(torch.view_as_complex(x.unflatten(2, (-1, 2))) * turns).flatten(
                2
            )
        return x.transpose(0, 1).repeat_interleave(self.shape.heads // x.shape[1], 0)

    def __call__(self, tokens: Any, chosen: list[int], rounds: bool) -> Any:
        linear = partial(self._linear, rounds=rounds)
        tokens = tokens.to(self._weights["table"].device)
        x = self._weights["table"][tokens] * self._weights["table scales"][tokens, None]
        for layer in range(self.shape.layers):
            y = self._norm(f"{layer} attention norm", x)
            heads = (self._heads(linear(f"{layer} {n}", y), n != "v") for n in "qkv")
            mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + linear(f"{layer} o", mixed.transpose(0, 1).flatten(1))
            y = self._norm(f"{layer} feed norm", x)
            y = F.silu(linear(f"{layer} gate", y)) * linear(f"{layer} up", y)
            x = x + linear(f"{layer} down", y)
        return linear("head", self._norm("norm", x[chosen]))


def _check(setup: Setup, name: str) -> Figures:
    eager = EagerLlama(setup, name)
    # A prompt, single tokens, and the same later in the cache.
    context = eager.shape.context
    lengths = [context // 50 + 2, 1, 1, 1, 1, 3, context // 8 + 1, 1, 1, 1]
    ends = list(itertools.accumulate(lengths))
    generator = torch.Generator().manual_seed(0)
    tokens = torch.randint(eager.shape.vocabulary, [ends[-1]], generator=generator)

    def logits(session: Any) -> Any:
        steps = zip([0, *ends], tokens.split(lengths), strict=False)
        return torch.cat([session(part[None], torch.tensor([start]))[0] for start, part in steps])

    with setup.load(setup.data / f"{name}.pte") as program:
        actual = logits(program)
        program.reset()
        assert_same_bits(logits(program), actual, "a second conversation")
    reference = partial(eager, tokens, [end - 1 for end in ends])
    if eager.shape.rounds_activations:
        return assert_as_close_as(reference(rounds=True), actual, reference(rounds=False))
    return {"largest error": assert_within(TOLERANCE, actual, reference(rounds=False))}


def checks(setup: Setup) -> Iterator[Case]:
    for path in sorted(setup.data.glob("*.llama"), reverse=True):
        yield Case(path.stem, partial(_check, setup, path.stem))
        if setup.device != "cpu":
            run = partial(setup.assert_on_device, path.with_suffix(".pte"))
            yield Case(f"{path.stem} leaves nothing on the CPU", run)


def _bandwidth(setup: Setup) -> float:
    """Of a copy, in bytes read and written a second. It is far larger than the GPU's cache."""
    size = 1 << (24 if setup.torch_device == "cpu" else 31)
    source = torch.randint(256, [size], dtype=torch.uint8, device=setup.torch_device)
    copy = partial(torch.empty_like(source).copy_, source)
    return 2e3 * size / milliseconds(setup, {"copy": copy})["copy"]


def _time(setup: Setup) -> Figures:
    """Tokens go in and logits come out as numpy arrays, and the position moves on, as in a chat."""
    places: dict[str, Place]
    shape, places = storage.load(setup.data / f"{LARGE}.llama")
    products = [name for name in places if f"{name} scales" in places and name != "table"]
    weight_bytes = sum(places[name].size + places[f"{name} scales"].size for name in products)
    program, eighth = setup.load(setup.data / f"{LARGE}.pte"), shape.context // 8
    prompt = np.random.default_rng(0).integers(shape.vocabulary, size=(1, eighth))
    for start in range(0, shape.context, eighth):
        program(prompt, np.array([start]))

    def decoder(start: int) -> Any:
        positions = itertools.cycle(range(start, start + eighth))
        return lambda: program(prompt[:, :1], np.array([next(positions)]))

    calls = {"first": decoder(0), "deep": decoder(7 * eighth)}
    times = milliseconds(setup, calls | {"prompt": partial(program, prompt, np.array([0]))})
    bandwidth, rate = _bandwidth(setup), 1e3 / times["first"]
    return {
        "tokens/s": rate,
        f"after {7 * eighth} tokens": 1e3 / times["deep"],
        f"in a prompt of {eighth}": 1e3 * eighth / times["prompt"],
        "weights, MB": weight_bytes / 1e6,
        "read at, GB/s": weight_bytes * rate / 1e9,
        "a copy, GB/s": bandwidth / 1e9,
        "share of it": weight_bytes * rate / bandwidth,
    }


def timings(setup: Setup) -> Iterator[Case]:
    yield Case(LARGE, partial(_time, setup))
