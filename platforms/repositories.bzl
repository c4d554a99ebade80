"""Declares a repository for each tool and library in tools/versions.bzl."""

load("//platforms/repos:cpython.bzl", "cpython_repositories")
load("//platforms/repos:cuda.bzl", "cuda_repositories")
load("//platforms/repos:fetch.bzl", "conda_repository", "pypi_repository")
load("//platforms/repos:gcc.bzl", "extension_gcc_repositories", "gcc_repository")
load("//platforms/repos:host.bzl", "cpu_repository", "gpu_repository", "host_program_repository", "qemu_x86_64_repository")
load(
    "//tools:versions.bzl",
    "BOCHS",
    "CPP_TOOLS",
    "DLPACK",
    "DOCTEST",
    "EXECUTORCH",
    "FLATBUFFERS",
    "GCC",
    "HIGHWAY",
    "LIBFUZZER",
    "LLM_DEPENDENCIES",
    "PYBIND11",
    "PYTEST",
    "QEMU_AARCH64",
    "TORCH_AND_SCIPY",
    "TORCH_TESTING",
    "UV",
    "WHEELMATRIX_DEPENDENCIES",
    "WHEELMATRIX_IMPORT_DEPENDENCIES",
    "WHEEL_TOOLS",
    "XXHASH",
)

def _build_file(name):
    return Label("//platforms/repos:%s.BUILD" % name)

def _tools(_module_ctx):
    for target, specs in GCC.items():
        gcc_repository(name = "gcc_" + target, specs = specs, target = target)
    extension_gcc_repositories(name = "extension_gcc")
    cpython_repositories(name = "cpython")
    cuda_repositories(name = "cuda")

    for name, spec in {"dlpack": DLPACK, "doctest": DOCTEST, "highway": HIGHWAY, "libfuzzer": LIBFUZZER, "xxhash": XXHASH}.items():
        conda_repository(name = name, build_file = _build_file(name), specs = [spec], dependencies = False)
    for name, spec in {"flatbuffers": FLATBUFFERS, "qemu_aarch64": QEMU_AARCH64, "uv": UV}.items():
        conda_repository(name = name, build_file = _build_file(name), specs = [spec])
    conda_repository(name = "cpp_tools", build_file = _build_file("cpp_tools"), specs = CPP_TOOLS)

    for name, specs in {"executorch": EXECUTORCH, "pybind11": [PYBIND11]}.items():
        pypi_repository(name = name, build_file = _build_file(name), specs = specs)
    for name, specs in {"bochs": BOCHS, "llm_dependencies": LLM_DEPENDENCIES, "wheelmatrix_dependencies": WHEELMATRIX_DEPENDENCIES, "wheelmatrix_import_dependencies": WHEELMATRIX_IMPORT_DEPENDENCIES}.items():
        pypi_repository(name = name, build_file = _build_file("python_packages"), specs = specs)
    for name, specs in {"pytest": PYTEST, "torch_testing": TORCH_TESTING, "wheel_tools": WHEEL_TOOLS}.items():
        pypi_repository(name = name, build_file = _build_file("python_packages"), specs = specs, bytecode = True)
    pypi_repository(name = "torch_and_scipy", build_file = _build_file("python_packages"), specs = TORCH_AND_SCIPY, bytecode = True, dependencies = True)

    cpu_repository(name = "host_cpu")
    gpu_repository(name = "host_gpu")
    qemu_x86_64_repository(name = "qemu_x86_64")
    host_program_repository(name = "host_chromium", program = "chromium", packages = "chromium")
    host_program_repository(name = "host_wine", program = "wine", packages = "wine wine64")

tools = module_extension(implementation = _tools)
