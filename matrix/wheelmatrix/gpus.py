"""Which GPUs some device code runs on."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Literal

from packaging.version import Version

from wheelmatrix.arch import Arch, parse_arch
from wheelmatrix.axes import parse_cuda
from wheelmatrix.fields import read_yaml
from wheelmatrix.settings import locate

# "ptx" means that the driver has to compile it first.
Coverage = dict[str, Literal["cubin", "ptx", "no"]]


@dataclass(frozen=True)
class DeviceCode:
    cubins: frozenset[Arch] = frozenset()
    ptx: frozenset[Arch] = frozenset()

    @classmethod
    def of_list(cls, arches: Collection[Arch]) -> "DeviceCode":
        return cls(frozenset(a.sm for a in arches), frozenset(a.sm for a in arches if a.ptx))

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
    is_arm_only: bool
    from_cuda: Version | None
    own_code_before: Version | None

    def can_load(self, code: Arch, is_ptx: bool) -> bool:
        own, built = (self.sm.major, self.sm.minor), (code.major, code.minor)
        if code.suffix == "a":
            return built == own
        return built <= own and (code.major == self.sm.major or (is_ptx and not code.suffix))


@cache
def _gpus() -> dict[str, _Gpu]:
    gpus = {}
    for name, entry in read_yaml(locate("gpus.yml", None)).mapping(str).items():
        fields = entry.record(required=["sm"], optional=["arm", "from_cuda", "own_code_before"])
        lines = (fields.get(key) for key in ("from_cuda", "own_code_before"))
        gpus[name] = _Gpu(
            fields["sm"].value(parse_arch),
            "arm" in fields and fields["arm"].boolean(),
            *(line.value(parse_cuda) if line else None for line in lines),
        )
    return gpus


def coverage(code: DeviceCode, cuda: Version | None, is_arm: bool) -> Coverage:
    """`cuda` is None if the line is not known."""
    covered: Coverage = {}
    for name, gpu in _gpus().items():
        usable = code
        if gpu.own_code_before and not (cuda and cuda >= gpu.own_code_before):
            usable = DeviceCode(code.cubins & {gpu.sm})
        if (gpu.is_arm_only and not is_arm) or (cuda and gpu.from_cuda and cuda < gpu.from_cuda):
            usable = DeviceCode()
        if any(gpu.can_load(arch, is_ptx=False) for arch in usable.cubins):
            covered[name] = "cubin"
        else:
            covered[name] = "ptx" if any(gpu.can_load(a, is_ptx=True) for a in usable.ptx) else "no"
    return covered
