"""Which GPUs some device code runs on."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, get_args

from packaging.version import Version

from wheelmatrix.arch import Arch, parse_arch
from wheelmatrix.axes import parse_cuda
from wheelmatrix.fields import read_yaml
from wheelmatrix.settings import locate

# From best to worst. "ptx" means that the driver has to compile it first.
Support = Literal["cubin", "ptx", "no"]
Coverage = dict[str, Support]


@dataclass(frozen=True)
class DeviceCode:
    cubins: frozenset[Arch] = frozenset()
    ptx: frozenset[Arch] = frozenset()

    @classmethod
    def of_list(cls, arches: Collection[Arch]) -> "DeviceCode":
        return cls(frozenset(a.sm for a in arches), frozenset(a.sm for a in arches if a.ptx))

    @classmethod
    def parse(cls, text: str) -> "DeviceCode":
        """The reverse of str(). Raises ValueError."""
        words = text.split()
        return cls(
            frozenset(parse_arch(word) for word in words if word.startswith("sm_")),
            frozenset(parse_arch(f"sm{word[7:]}") for word in words if word.startswith("compute_")),
        )

    def __bool__(self) -> bool:
        return bool(self.cubins or self.ptx)

    def __or__(self, other: "DeviceCode") -> "DeviceCode":
        return DeviceCode(self.cubins | other.cubins, self.ptx | other.ptx)

    def __sub__(self, other: "DeviceCode") -> "DeviceCode":
        return DeviceCode(self.cubins - other.cubins, self.ptx - other.ptx)

    def __str__(self) -> str:
        """As nvcc names them: sm_86 is a cubin, and compute_86 is PTX."""
        kinds = ("sm", self.cubins), ("compute", self.ptx)
        names = (f"{kind}_{arch}".replace(".", "") for kind, some in kinds for arch in sorted(some))
        return " ".join(names)


@dataclass(frozen=True)
class _Gpu:
    sm: Arch
    is_reported: bool
    is_arm_only: bool
    from_cuda: Version | None
    own_code_before: Version | None

    def can_load(self, code: Arch, is_ptx: bool) -> bool:
        own, built = (self.sm.major, self.sm.minor), (code.major, code.minor)
        if code.suffix == "a":
            return built == own
        return built <= own and (code.major == self.sm.major or (is_ptx and not code.suffix))

    def runs(self, code: DeviceCode, cuda: Version | None) -> Support:
        if cuda and self.from_cuda and cuda < self.from_cuda:
            return "no"
        if self.own_code_before and not (cuda and cuda >= self.own_code_before):
            code = DeviceCode(code.cubins & {self.sm})
        if any(self.can_load(arch, is_ptx=False) for arch in code.cubins):
            return "cubin"
        return "ptx" if any(self.can_load(arch, is_ptx=True) for arch in code.ptx) else "no"


@cache
def _gpus() -> dict[str, _Gpu]:
    gpus = {}
    flags, lines = ["finder_only", "arm"], ["from_cuda", "own_code_before"]
    for name, entry in read_yaml(locate("gpus.yml", None)).mapping(str).items():
        fields = entry.record(required=["sm"], optional=["also", *flags, *lines])
        is_hidden, is_arm_only = (key in fields and fields[key].boolean() for key in flags)
        since, until = (fields[key].value(parse_cuda) if key in fields else None for key in lines)
        gpus[name] = _Gpu(fields["sm"].value(parse_arch), not is_hidden, is_arm_only, since, until)
        for other in fields["also"].items() if "also" in fields else []:
            gpus[other.text()] = replace(gpus[name], is_reported=False)
    return gpus


def gpu_names() -> list[str]:
    return sorted(_gpus())


def coverage(code: DeviceCode, cuda: Version | None, is_arm: bool) -> Coverage:
    """Of the few GPUs that a report names. `cuda` is None if the line is not known."""
    covered = joint_coverage([(code, cuda)], is_arm)
    return {name: covered.get(name, "no") for name, gpu in _gpus().items() if gpu.is_reported}


def joint_coverage(parts: Collection[tuple[DeviceCode, Version | None]], is_arm: bool) -> Coverage:
    """Of each GPU that such a machine can have, when all of the parts must run on it."""
    return {
        name: max((gpu.runs(*part) for part in parts), key=get_args(Support).index)
        for name, gpu in _gpus().items()
        if is_arm or not gpu.is_arm_only
    }
