"""What a package's compiler flags may say, and what they become in a cell."""

import re
from collections.abc import Collection, Iterable

from packaging.version import Version

from wheelmatrix.axes import Platform

# CUDA's libraries, and the number in each one's SONAME for each major of CUDA.
LIBRARIES = {
    "cublas": {12: 12, 13: 13},
    "cublasLt": {12: 12, 13: 13},
    "cuda": {12: 1, 13: 1},
    "cudnn": {12: 9, 13: 9},
    "cufft": {12: 11, 13: 12},
    "curand": {12: 10, 13: 10},
    "cusolver": {12: 11, 13: 12},
    "cusparse": {12: 12, 13: 12},
    "nccl": {12: 2, 13: 2},
    "nvrtc": {12: 12, 13: 13},
}
# These are no part of the toolkit. Their wheels have folders of their own, and bring the headers.
APART = ("cudnn", "nccl")
# Up to CUDA 12 each of NVIDIA's wheels has a folder, which but for these is named as its library.
_FOLDERS = {"cublasLt": "cublas", "cudart": "cuda_runtime", "nvrtc": "cuda_nvrtc"}

_GPUS = "-gencode|--generate-code|--?arch|--gpu-architecture|-code|--gpu-code"
_COMPILER = "-ccbin|--compiler-bindir"
_RDC = "-rdc|--relocatable-device-code"
TAKES_VALUE = re.compile(f"{_GPUS}|{_COMPILER}|{_RDC}|-t|--threads")

# Options that the build decides, and why.
_RESERVED = {
    _GPUS: "the arch list chooses the GPUs",
    _COMPILER: "the build has its own compilers",
    f"({_RDC})(?!=false)|-dc|-dlink|-dlto": "`device_link: true` links device code across files",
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
    number = cuda.major if library == "cudart" else LIBRARIES[library][cuda.major]
    return f"lib{library}.so.{number}"


def nvidia_libraries(needed: Iterable[str], cuda: Version | None) -> list[str]:
    """Those of these SONAMEs that NVIDIA's wheels have. The driver's is in none."""
    names = {soname(n, cuda): n for n in ("cudart", *LIBRARIES) if n != "cuda"} if cuda else {}
    return [names[name] for name in needed if name in names]


def nvidia_requirement(library: str, cuda: Version) -> str:
    name = _FOLDERS.get(library, library).replace("_", "-")
    suffix = f"-cu{cuda.major}" if cuda.major == 12 or library in APART else ""
    return f"nvidia-{name}{suffix}=={soname(library, cuda).rpartition('.')[2]}.*"


def search_paths(depth: int, needed: Collection[str], cuda: Version | None) -> list[str]:
    """Where installed wheels have them, for a library that lies `depth` folders deep.

    torch loads only some of NVIDIA's when it is imported.
    """
    folders = ["torch/lib"] * any(name.startswith(("libtorch", "libc10")) for name in needed)
    for library in nvidia_libraries(needed, cuda):
        shared = f"cu{cuda.major}" if cuda and cuda.major > 12 and library not in APART else None
        folders.append(f"nvidia/{shared or _FOLDERS.get(library, library)}/lib")
    return [f"$ORIGIN{'/..' * depth}/{folder}" for folder in dict.fromkeys(folders)]
