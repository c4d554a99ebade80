"""Every pinned version of a tool or library. Bazel's own is in .bazelversion.

Both Starlark and Python read this file, so keep to what the two languages share.
"""

# ---- conda-forge ----

# Keyed by the name of the platform in //platforms.
GCC = {
    "linux_aarch64": [
        "gxx_impl_linux-aarch64=14.3.0",
        "binutils_impl_linux-aarch64=2.45.1",
        "sysroot_linux-aarch64=2.28",
    ],
    "linux_x86_64": [
        "gxx_impl_linux-64=14.3.0",
        "binutils_impl_linux-64=2.45.1",
        "sysroot_linux-64=2.28",
    ],
    "windows_x86_64": [
        "gxx_impl_win-64=14.3.0",
        "binutils_impl_win-64=2.45.1",
    ],
}

# Minors only: the ABI is fixed within one, and the platforms do not all get the same patches.
PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]

# Those that conda-forge lacks for the other platforms.
PYTHONS_ONLY_FOR = {"3.15": ["linux_x86_64"]}

# Runs the build's own tools and the tests.
HOST_PYTHON = "3.11"

# What each consists of, and the GCC that goes with it, is in matrix/wheelmatrix/data/compilers.bzl.
CUDA_LINES = ["12.4", "12.6", "12.8", "12.9", "13.0", "13.2", "13.4"]

DLPACK = "dlpack=1.3"
DOCTEST = "doctest=2.5.2"
FLATBUFFERS = "flatbuffers=25.12.19"
HIGHWAY = "libhwy=1.4.0"
LIBFUZZER = "compiler-rt_linux-64=17.0.6"
QEMU_AARCH64 = "qemu-execve-aarch64=10.2.2"
XXHASH = "xxhash=0.8.3"

# The tests build the C++ examples with these.
CPP_TOOLS = ["cmake=3.31", "ninja=1.13", "pkg-config=0.29.2"]

# The tests install from an index with it.
UV = "uv=0.12.21"

BUILDIFIER = "buildifier=8.5.1"
ACTIONLINT = ["actionlint=1.7.12", "shellcheck=0.11.0"]

# ---- PyPI ----

# Installs the conda-forge packages.
RATTLER = "py-rattler==0.30.0"

# The build takes its schemas, and the tests run it as a reference. Its runtime links CUDA's.
EXECUTORCH = [
    "executorch==1.6.0",
    "nvidia-cuda-runtime==13.2.86",
]
PYBIND11 = "pybind11==3.1.0"

# What a wheel is tested beside, by Python version.
NUMPY = {
    "3.10": "numpy==1.24.4",
    "3.11": "numpy==2.4.6",
    "3.12": "numpy==2.4.6",
    "3.13": "numpy==2.4.6",
    "3.14": "numpy==2.4.6",
    "3.14t": "numpy==2.4.6",
    "3.15": "numpy==2.5.5",
}

# The tests that need torch run in these, with whatever dependencies pip chooses.
TORCH_AND_SCIPY = [
    "torch==2.13.0",
    "numpy==2.4.6",
    "scipy==1.17.1",
]

# These lists are installed as they stand, so they name their dependencies too.
WHEELMATRIX_DEPENDENCIES = [
    "auditwheel==6.8.2",
    "filelock==4.7.0",
    "packaging==26.0",
    "patch-ng==1.19.1",
    "pefile==2024.8.26",
    "pip==25.3",
    "pyelftools==0.32",
    "pyyaml==6.0.5",
    "ruamel-yaml==0.19.1",
    "setuptools==80.10.2",
    "truststore==0.10.5",
    "wheel==0.48.0",
]
WHEELMATRIX_IMPORT_DEPENDENCIES = [RATTLER]
LLM_DEPENDENCIES = [
    "jinja2==3.1.6",
    "markupsafe==3.0.4",
    "tokenizers==0.23.3",
]
PYTEST = [
    "pytest==9.2.0",
    "colorama==0.4.6",
    "exceptiongroup==1.3.1",
    "iniconfig==2.3.0",
    "packaging==26.0",
    "pluggy==1.6.0",
    "pygments==2.19.2",
    "tomli==2.0.2",
    "typing-extensions==4.15.0",
]
TORCH_TESTING = [
    "expecttest==0.3.0",
    "flatbuffers==26.12.11",
    "ml-dtypes==0.7.0",
    "ruamel-yaml==0.19.1",
    "tabulate==0.10.0",
    "torchao==0.18.0",
]
WHEEL_TOOLS = [
    "auditwheel==6.8.2",
    "lief==1.0.0",
    "pip==25.3",
    "pyelftools==0.32",
]

# The tests emulate AVX-512 with it. tests/harness/bochs.py depends on this very build.
BOCHS = ["bochscpu-python==0.4.0", "pyelftools==0.32"]

LINTERS = [
    "clang-format==23.1.5",
    "mypy==2.5.0",
    "ruff==0.17.8",
    # For mypy to read.
    "filelock==4.7.0",
    "jinja2==3.1.6",
    "packaging==26.0",
    "ruamel-yaml==0.19.1",
    "truststore==0.10.5",
    "types-pyyaml==6.0.12.20261223",
]

# ---- Debian ----

# Their C++ rules are the ones built into Bazel, which 9 no longer has.
DEBIAN_BAZEL = "7.7.1"

# The suites roll, so ./bazelw takes the first whose packages all lie in [lowest, too new).
DEBIAN_SUITES = ["forky", "sid"]
DEBIAN_RULES = {
    "bazel-features": ["1.11", "2"],
    "bazel-platforms": ["0.0.10", "2"],
    "bazel-rules-cc": ["0.0.11", "0.0.17"],
    "bazel-rules-java": ["7.6", "8"],
    "bazel-rules-license": ["0.0.7", "2"],
    "bazel-rules-proto": ["6", "7"],
    "bazel-rules-python": ["0.22", "0.23"],
    "bazel-skylib": ["1.7", "2"],
}
