"""The options of one answer."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pterun.errors import InputError
from pterun.session import checked_seed

if TYPE_CHECKING:
    from pterun._native import Sampling

_LARGEST = 2**62


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    max_tokens: int | None = None
    temperature: float = 0.8
    top_k: int | None = None
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    seed: int | None = None
    stop: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("max_tokens", "top_k"):
            if getattr(self, name) is not None:
                self._require(name, numbers.Integral, _LARGEST, "a whole number from 0 up")
        for name in ("temperature", "repetition_penalty"):
            self._require(name, numbers.Real, _LARGEST, "a number from 0 up")
        for name in ("top_p", "min_p"):
            self._require(name, numbers.Real, 1, "a number from 0 to 1")
        if self.repetition_penalty == 0:
            raise InputError("repetition_penalty is 0, but must be positive; 1 changes nothing")
        checked_seed(self.seed)
        is_listed = isinstance(self.stop, str | Sequence | None)
        if not is_listed or not all(isinstance(text, str) and text for text in self.stop_strings):
            raise InputError(f"stop is {self.stop!r}, but must be strings that are not empty")

    @property
    def stop_strings(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else list(self.stop or ())

    @property
    def sampling(self) -> Sampling:
        return (
            float(self.repetition_penalty),
            # To the sampler a top_p of 0 is none, but the least nucleus is the likeliest token.
            float(self.temperature if self.top_p > 0 else 0),
            int(self.top_k or 0),
            float(self.top_p),
            float(self.min_p),
            checked_seed(self.seed),
        )

    def _require(self, name: str, kind: type, most: int, wanted: str) -> None:
        value: Any = getattr(self, name)
        is_number = isinstance(value, kind)
        if not is_number or not 0 <= value <= most:
            raise InputError(f"{name} is {value!r}, but must be {wanted}")
