"""What the build can fetch, and so which cells it can compile."""

import runpy
from dataclasses import dataclass
from functools import cache
from typing import Any

from packaging.version import Version

from wheelmatrix.axes import Platform, Python, parse_cuda, parse_platform, parse_python
from wheelmatrix.fields import read_yaml
from wheelmatrix.settings import locate


@dataclass(frozen=True)
class Toolchain:
    cudas: tuple[Version, ...]
    pythons: tuple[Python, ...]
    python_only_for: dict[Python, tuple[Platform, ...]]
    oldest_nvcc: dict[Platform, Version]
    pytorch_index: str

    def has_headers(self, python: Python, platform: Platform) -> bool:
        return python in self.pythons and platform in self.python_only_for.get(python, [platform])


@cache
def pinned(name: str) -> Any:
    return runpy.run_path(str(locate("compilers.bzl", None)))[name]


@cache
def toolchain() -> Toolchain:
    fields = read_yaml(locate("toolchain.yml", None)).mapping(str)
    return Toolchain(
        fields["cuda"].values(parse_cuda),
        fields["python"].values(parse_python),
        {
            python: platforms.values(parse_platform)
            for python, platforms in fields["python_only_for"].mapping(parse_python).items()
        },
        {
            platform: line.value(parse_cuda)
            for platform, line in fields["oldest_nvcc"].mapping(parse_platform).items()
        },
        fields["pytorch_index"].text(),
    )
