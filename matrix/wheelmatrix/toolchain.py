"""What the build can fetch, and so which cells it can compile."""

from dataclasses import dataclass
from functools import cache

from packaging.version import Version

from wheelmatrix.axes import Platform, Python, parse_cuda, parse_platform, parse_python
from wheelmatrix.fields import read_yaml
from wheelmatrix.settings import locate


@dataclass(frozen=True)
class Toolchain:
    cudas: tuple[Version, ...]
    pythons: tuple[Python, ...]
    oldest_nvcc: dict[Platform, Version]
    pytorch_index: str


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
    )
