"""What PyPI and an index like PyTorch's, with pages like cu128/torch/, say about torch."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import Version

from wheelmatrix.arch import ArchList, parse_arch
from wheelmatrix.axes import (
    LINUX_AARCH64,
    PLATFORMS,
    Platform,
    Python,
    cuda_tag,
    minor,
    parse_cuda,
    parse_python,
)
from wheelmatrix.errors import MatrixError
from wheelmatrix.index_client import Index, parse_wheels
from wheelmatrix.releases import Build, Release, Releases
from wheelmatrix.torch_wheel import TorchWheel
from wheelmatrix.wheel_name import platform_of

# That of 3.13 was an experiment, which torch has dropped.
_FIRST_FREE_THREADED = Python(14, is_free_threaded=True)


class Listed(NamedTuple):
    version: Version
    platform: Platform
    python: Python
    wheel: TorchWheel


@dataclass(frozen=True)
class Line:
    releases: Releases
    # One wheel of the newest patch.
    samples: dict[Build, TorchWheel]


def list_torch(index: Index, page: str, cuda: Version | None) -> Iterator[Listed]:
    """The wheels of final releases, for the grid's platforms and for CPython, oldest first."""
    links = index.page(page).links
    for wheel in sorted(parse_wheels(links), key=lambda wheel: (wheel.version, wheel.filename)):
        if wheel.name != "torch" or wheel.version.public != wheel.version.base_version:
            continue
        for tag in wheel.tags:
            if (platform := platform_of(tag.platform)) and re.fullmatch(r"cp3\d\d?t?", tag.abi):
                python = parse_python(tag.abi)
                if not python.is_free_threaded or python >= _FIRST_FREE_THREADED:
                    file = TorchWheel(wheel.filename, links[wheel.filename], cuda, index)
                    yield Listed(wheel.version, platform, python, file)


def read_line(index: Index, cuda: Version, min_python: Python) -> Line:
    label = cuda_tag(cuda)
    listed = list(list_torch(index, f"{label}/torch/", cuda))
    labelled = {each.version.public for each in listed if each.version.local == label}
    found: defaultdict[Release, dict[Platform, frozenset[Python]]]
    found, samples = defaultdict(lambda: dict.fromkeys(PLATFORMS, frozenset())), {}
    for version, platform, python, wheel in listed:
        # Older Arm builds have no +cuXXX. Neither have the CPU builds of much older releases,
        # which the same page lists, so such a wheel counts only beside labelled ones.
        is_bare_arm = platform == LINUX_AARCH64 and not version.local and version.public in labelled
        if (version.local == label or is_bare_arm) and python >= min_python:
            found[Release(cuda, Version(version.public))][platform] |= {python}
            samples[Build(cuda, minor(version), platform)] = wheel
    return Line(dict(found), samples)


def find_lines(index: Index) -> set[Version]:
    """Those that the root links to, or that label a wheel on its page of all builds."""
    names: list[str] = []
    failures = []
    for page in ("", "torch/"):
        try:
            names += index.page(page).links
        except MatrixError as error:
            failures.append(error)
    if failures and not names:
        raise failures[0]
    labels = (re.search(r"(?:^|\+)(cu\d{3})(?:$|-)", name) for name in names)
    return {parse_cuda(label[1]) for label in labels if label}


def read_build(wheel: TorchWheel) -> tuple[Version, ArchList] | None:
    """Its CUDA line and GPUs, from a few of its bytes. None if it is built for the CPU."""
    with wheel.open() as archive:
        line = re.search(rb"^cuda\b.*= '(\d\d\.\d)'", archive.read("torch/version.py"), re.M)
        if not line:
            return None
        flags = archive.read("torch/include/ATen/cuda/CUDAConfig.h").decode("utf-8", "replace")
    codes = re.findall(r"(sm|compute)_(\d{2,3}[af]?)\b", " ".join(re.findall(r"code=[^;]*", flags)))
    if not codes:
        raise MatrixError(f"CUDAConfig.h in {wheel.filename} names no GPU")
    with_ptx = {sm for kind, sm in codes if kind == "compute"}
    arches = {parse_arch(f"sm_{sm}{'+PTX' * (sm in with_ptx)}") for _, sm in codes}
    return parse_cuda(line[1].decode()), tuple(sorted(arches))
