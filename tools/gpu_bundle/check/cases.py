"""What a part is made of, and the comparisons that parts share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

import pterun
from tools.gpu_bundle.check.results import Figures

TOLERANCE = 1e-4


class Case(NamedTuple):
    name: str
    # Raises if it fails.
    run: Callable[[], Figures | None]
    # Once a case has crashed, the rest of its group is left out.
    group: str = ""


class UnavailableError(Exception):
    """The machine lacks something optional."""


@dataclass(frozen=True)
class Setup:
    data: Path
    device: str
    torch_device: str

    def load(self, file: Path | bytes, **options: Any) -> pterun.Program:
        return pterun.load(file, device=self.device, **options)

    def models(self) -> list[str]:
        return sorted(path.stem for path in self.data.glob("*.model"))

    def synchronize(self) -> None:
        if self.torch_device != "cpu":
            torch.cuda.synchronize()

    def assert_on_device(self, file: Path) -> None:
        with self.load(file) as program:
            left = program.load_method("forward").cpu_operators
        assert not left, f"{file.name} leaves these on the CPU: {left}"


def spoils_the_context(error: Exception) -> bool:
    """After some of the driver's errors, nothing in the process can use the GPU."""
    return bool(re.search("CUDA_ERROR_(?!OUT_OF_MEMORY)|CUDA error", str(error)))


def _difference(actual: Any, expected: Any) -> tuple[Any, Any]:
    actual, expected = (torch.as_tensor(x).cpu().double() for x in (actual, expected))
    assert actual.shape == expected.shape, f"the shape is {actual.shape}, not {expected.shape}"
    return actual - expected, expected


def largest_error(actual: Any, expected: Any) -> float:
    """As a part of the largest expected element."""
    difference, expected = _difference(actual, expected)
    return float(difference.abs().max() / expected.abs().max())


def assert_within(bound: float, actual: Any, expected: Any, label: str = "the answer") -> float:
    error = largest_error(actual, expected)
    assert error <= bound, f"{label} is off by {error:.2e} of its largest element, past {bound}"
    return error


def assert_as_close_as(peer: Any, actual: Any, exact: Any) -> Figures:
    """For arithmetic in which a rounding may fall either way. The peer rounds as coarsely."""
    differences = (_difference(x, exact) for x in (actual, peer))
    ours, theirs = (float(difference.norm() / size.norm()) for difference, size in differences)
    bound = 1.25 * theirs + 2e-3
    assert ours <= bound, f"it is {ours:.2e} from the unrounded answer, and eager only {theirs:.2e}"
    return {"distance": ours, "eager's distance": theirs}


def assert_same_bits(actual: Any, expected: Any, label: str) -> None:
    ours, theirs = (torch.as_tensor(x).cpu().numpy().tobytes() for x in (actual, expected))
    assert ours == theirs, f"{label} changes the answer, by {largest_error(actual, expected):.2e}"
