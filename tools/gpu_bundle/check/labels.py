"""cclabel. The large masks' reference is its CPU kernel, which its own tests hold to scipy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

import cclabel
from tools.gpu_bundle.check import storage
from tools.gpu_bundle.check.cases import Case, Setup
from tools.gpu_bundle.check.records import Stored
from tools.gpu_bundle.check.results import Figures
from tools.gpu_bundle.check.streams import behind_a_delay
from tools.gpu_bundle.check.timing import milliseconds


def _assert_labels(labels: Any, mask: Any, expected: Any) -> None:
    assert (labels.dtype, labels.device) == (torch.int32, mask.device)
    wrong = int((labels.cpu() != expected).sum())
    assert labels.shape == expected.shape, f"the labels have shape {labels.shape}"
    assert not wrong, f"{wrong} of {expected.numel()} labels differ"


def _recorded(setup: Setup, stored: Stored, connectivity: int, expected: Stored) -> None:
    mask = stored.tensor().to(setup.torch_device)
    _assert_labels(cclabel.label(mask, connectivity), mask, expected.tensor())


def _noise(*shape: int) -> Any:
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def _on_another_stream(setup: Setup) -> None:
    source = (_noise(2, 2048, 2050) < 0.41).to(setup.torch_device)
    mask = torch.zeros_like(source)
    cclabel.label(mask)  # Loading the kernels could wait for the GPU.
    with behind_a_delay(setup):
        labels = cclabel.label(mask.copy_(source).transpose(1, 2))
    _assert_labels(labels, mask, cclabel.label(source.cpu().transpose(1, 2)))


def checks(setup: Setup) -> Iterator[Case]:
    for name, mask, connectivity, expected in storage.load(setup.data / "masks"):
        run = partial(_recorded, setup, mask, connectivity, expected)
        yield Case(f"{name}, connectivity {connectivity}", run)
    yield Case("a large strided mask on another stream", partial(_on_another_stream, setup))


def _time(setup: Setup, on_cpu: Any) -> Figures:
    mask = on_cpu.to(setup.torch_device)
    _assert_labels(cclabel.label(mask), mask, cclabel.label(on_cpu))
    calls = {"GPU": partial(cclabel.label, mask), "CPU": partial(cclabel.label, on_cpu)}
    times = milliseconds(setup, calls)
    return {**times, "x CPU": times["CPU"] / times["GPU"]}


def timings(setup: Setup) -> Iterator[Case]:
    smooth = torch.nn.functional.interpolate(_noise(1, 1, 64, 64), 2048, mode="bilinear")[0, 0]
    noise = _noise(2048, 2048)
    masks = {"blobs": smooth < 0.5, "noise, 50% set": noise < 0.5, "full": noise < 2}
    return (Case(name, partial(_time, setup, mask)) for name, mask in masks.items())
