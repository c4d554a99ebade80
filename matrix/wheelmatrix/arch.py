"""GPU architectures, written as TORCH_CUDA_ARCH_LIST does: 8.6, 9.0a, 12.0+PTX."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True, order=True)
class Arch:
    major: int
    minor: int
    suffix: str = ""
    ptx: bool = False

    @property
    def sm(self) -> "Arch":
        """The same without PTX."""
        return replace(self, ptx=False)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{self.suffix}{'+PTX' if self.ptx else ''}"


ArchList = tuple[Arch, ...]


def parse_arch(text: str) -> Arch:
    """Also takes nvcc's sm_86. A bare 86 is refused, since 12 could be 1.2 or 12.0."""
    match = re.fullmatch(r"(?:sm_?(\d\d?)|(\d\d?)\.)(\d)([af]?)(\+ptx)?", text.lower())
    if match:
        return Arch(int(match[1] or match[2]), int(match[3]), match[4], bool(match[5]))
    example = "8.6 or 9.0+PTX"
    if re.fullmatch(r"\d{1,3}", text):
        example = f"{text}.0" if int(text) < 20 else f"{text[:-1]}.{text[-1]}"
    raise ValueError(f"unknown sm {text!r}; write it like {example}")


def normalize(arches: Iterable[Arch]) -> ArchList:
    """Sort and merge. The highest without a suffix gets PTX, so that later GPUs can run it."""
    given = set(arches)
    with_ptx = {arch.sm for arch in given if arch.ptx}
    if portable := [arch.sm for arch in given if not arch.suffix]:
        with_ptx.add(max(portable))
    return tuple(replace(sm, ptx=sm in with_ptx) for sm in sorted({arch.sm for arch in given}))
