"""The arch policy: which GPUs each CUDA line's wheels have code for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from wheelmatrix.arch import Arch, ArchList, parse_arch
from wheelmatrix.axes import Platform, names_release, parse_cuda, parse_torch
from wheelmatrix.errors import choices
from wheelmatrix.fields import Field, read_yaml

Compilable = Mapping[Version, ArchList]


@dataclass(frozen=True)
class Addition:
    cudas: tuple[Version, ...]
    torches: tuple[Version, ...]
    arch_list: ArchList


@dataclass(frozen=True)
class ArchPolicy:
    x86: Mapping[Version, ArchList]
    x86_additions: tuple[Addition, ...]
    aarch64: Mapping[Version, ArchList]
    compilable: Compilable

    def arch_list(self, platform: Platform, cuda: Version, torch: Version) -> ArchList:
        """Empty if the line is not built on the platform."""
        if platform.is_arm:
            return self.aarch64.get(cuda, ())
        arches = self.x86.get(cuda, ())
        for addition in self.x86_additions:
            named = any(names_release(wanted, torch) for wanted in addition.torches)
            if arches and named and cuda in addition.cudas:
                arches += addition.arch_list
        return arches


def read_arch_list(
    field: Field, cudas: Iterable[Version], compilable: Compilable, advice: str = ""
) -> ArchList:
    """An arch list that each of these CUDA lines can compile."""
    known = sorted({sm for arches in compilable.values() for sm in arches})

    def parse(text: str) -> Arch:
        arch = parse_arch(text)
        if arch.sm not in known:
            nearest = min(known, key=lambda sm: _distance(sm, arch))
            raise ValueError(f"unknown sm {text!r}; {choices(str(nearest), known)}")
        return arch

    arches = field.values(parse)
    for cuda in cudas:
        for sm in (arch.sm for arch in arches):
            if sm not in compilable.get(cuda, ()):
                able = ", ".join(str(line) for line in compilable if sm in compilable[line])
                field.fail(f"CUDA {cuda} cannot compile {sm}; only {able} can. Remove it{advice}")
    return arches


def _distance(a: Arch, b: Arch) -> tuple[int, bool]:
    return abs(10 * (a.major - b.major) + a.minor - b.minor), a.suffix != b.suffix


def read_policy(path: Path) -> ArchPolicy:
    fields = read_yaml(path).record(
        required=["arch_policy", "compilable"], optional=["arch_policy_aarch64", "arch_additions"]
    )
    lines = fields["compilable"].mapping(parse_cuda)
    compilable = {cuda: field.values(parse_arch) for cuda, field in lines.items()}

    def table(key: str) -> dict[Version, ArchList]:
        rows = fields[key].mapping(parse_cuda) if key in fields else {}
        return {cuda: read_arch_list(field, [cuda], compilable) for cuda, field in rows.items()}

    def addition(item: Field) -> Addition:
        parts = item.record(required=["cuda", "torch", "arch_list"])
        cudas = parts["cuda"].values(parse_cuda)
        arches = read_arch_list(parts["arch_list"], cudas, compilable)
        return Addition(cudas, parts["torch"].values(parse_torch), arches)

    additions = fields["arch_additions"].items() if "arch_additions" in fields else []
    return ArchPolicy(
        x86=table("arch_policy"),
        x86_additions=tuple(map(addition, additions)),
        aarch64=table("arch_policy_aarch64"),
        compilable=compilable,
    )
