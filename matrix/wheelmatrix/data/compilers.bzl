"""What compiles other people's packages. Bazel loads this file and wheelmatrix runs it."""

# ---- conda-forge ----

# The GCC beside nvcc, which before CUDA 12.8 refuses 14. For Arm it cannot parse 13's headers either.
EXTENSION_GCC = {"linux_aarch64": "14.3.0", "linux_x86_64": "13.4.0"}

# What an Arm worker takes for those lines.
OLDER_ARM_GCC = "12.4.0"

BESIDE_GCC = ["binutils_impl_{subdir}=2.45.1", "sysroot_{subdir}=2.28"]
PATCHELF = "patchelf=0.17.2"

# What nvcc needs, without the C++ runtime that conda-forge would add to each.
CUDA_PACKAGES = [
    "cuda-cccl_{subdir}",
    "cuda-crt-dev_{subdir}",
    "cuda-crt-tools",
    "cuda-cudart-dev_{subdir}",
    "cuda-cuobjdump",
    "cuda-nvcc-dev_{subdir}",
    "cuda-nvcc-tools",
    "cuda-nvvm-impl",
    "cuda-nvvm-tools",
]

# Headers that torch's own include, or that extensions often do. Each line takes its own release.
CUDA_LIBRARY_HEADERS = [
    "cuda-nvrtc-dev",
    "cuda-nvtx-dev",
    "cuda-profiler-api",
    "libcublas-dev",
    "libcufft-dev",
    "libcurand-dev",
    "libcusolver-dev",
    "libcusparse-dev",
]

# What a package's own build links too.
CUDA_RUNTIME = ["cuda-cudart-static_{subdir}", "cuda-cudart_{subdir}"]
CUDA_RUNTIME_ON_LINUX = ["cuda-driver-dev_{subdir}"]

# ---- PyPI ----

# The lines that conda-forge lacks come as these extras of NVIDIA's cuda-toolkit.
CUDA_FROM_PYPI = {"13.4": "13.4.3"}
CUDA_EXTRAS = ["cccl", "cuobjdump", "nvcc"]
CUDA_LIBRARY_EXTRAS = ["cublas", "cufft", "curand", "cusolver", "cusparse", "nvrtc", "nvtx", "profiler"]

# Every own build has these, unless it asks for other versions.
BUILD_TOOLS = ["ninja", "pip", "setuptools<82", "wheel"]
