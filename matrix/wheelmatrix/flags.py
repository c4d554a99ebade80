"""What a package's compiler flags may say, and what they become in a cell."""

import re
from collections.abc import Iterable

from packaging.version import Version

from wheelmatrix.axes import Platform

# CUDA's libraries, and the number in each one's SONAME for each major of CUDA.
LIBRARIES = {
    "cublas": {12: 12, 13: 13},
    "cublasLt": {12: 12, 13: 13},
    "cuda": {12: 1, 13: 1},
    "cufft": {12: 11, 13: 12},
    "curand": {12: 10, 13: 10},
    "cusolver": {12: 11, 13: 12},
    "cusparse": {12: 12, 13: 12},
    "nvrtc": {12: 12, 13: 13},
}

_GPUS = "-gencode|--generate-code|--?arch|--gpu-architecture|-code|--gpu-code"
_COMPILER = "-ccbin|--compiler-bindir"
_RDC = "-rdc|--relocatable-device-code"
TAKES_VALUE = re.compile(f"{_GPUS}|{_COMPILER}|{_RDC}|-t|--threads")

# Options that the build decides, and why.
_RESERVED = {
    _GPUS: "the arch list chooses the GPUs",
    _COMPILER: "the build has its own compilers",
    f"({_RDC})(?!=false)|-dc|-dlink|-dlto": "device code is not linked across files",
    r"-t\d*|--threads": "Bazel runs compilers side by side, and counts their memory",
    "-[DU]_GLIBCXX_USE_CXX11_ABI": "the cell's torch sets it",
    "-m(arch|tune|cpu)=native": "it would tie the wheel to the machine that builds it",
}
_X86_ONLY = re.compile(
    r"(-Xcompiler=)?-m(s?sse.*|avx.*|fma|f16c|bmi2?|popcnt|lzcnt|mmx|fpmath=.*|arch=(?!arm).*)"
)


def why_reserved(flag: str) -> str | None:
    return next(
        (why for names, why in _RESERVED.items() if re.fullmatch(f"({names})([= ].*)?", flag)), None
    )


def for_platform(flags: Iterable[str], platform: Platform) -> list[str]:
    """Arm's compiler would refuse x86's instruction sets."""
    kept: list[str] = []
    for flag in flags:
        if not (platform.is_arm and _X86_ONLY.fullmatch(flag)):
            kept.append(flag)
        elif kept[-1:] in (["-Xcompiler"], ["--compiler-options"]):
            kept.pop()
    return kept


def soname(library: str, cuda: Version) -> str:
    return f"lib{library}.so.{LIBRARIES[library][cuda.major]}"
