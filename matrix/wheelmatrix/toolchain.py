"""What the build can fetch, and so which cells it can compile."""

from dataclasses import dataclass
from functools import cache

from packaging.version import Version

from wheelmatrix.axes import Platform, minor, parse_cuda, parse_platform, parse_python, parse_torch
from wheelmatrix.fields import read_yaml
from wheelmatrix.settings import locate


@dataclass(frozen=True)
class Toolchain:
    cudas: tuple[Version, ...]
    pythons: tuple[Version, ...]
    oldest_nvcc: dict[Platform, Version]
    pytorch_index: str
    _pypi_builds: dict[tuple[Platform, Version], Version]

    def cuda_on_pypi(self, platform: Platform, torch: Version) -> Version | None:
        return self._pypi_builds.get((platform, minor(torch)))


@cache
def toolchain() -> Toolchain:
    fields = read_yaml(locate("toolchain.yml", None)).mapping(str)
    return Toolchain(
        fields["cuda"].values(parse_cuda),
        fields["python"].values(parse_python),
        {
            platform: line.value(parse_cuda)
            for platform, line in fields["oldest_nvcc"].mapping(parse_platform).items()
        },
        fields["pytorch_index"].text(),
        {
            (platform, torch): cuda
            for platform, lines in fields["torch_on_pypi"].mapping(parse_platform).items()
            for cuda, torches in lines.mapping(parse_cuda).items()
            for torch in torches.values(parse_torch)
        },
    )
