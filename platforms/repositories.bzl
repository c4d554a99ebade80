"""Declares a repository for each tool and library in tools/versions.bzl."""

load("//platforms/repos:cpython.bzl", "cpython_repositories")
load("//platforms/repos:fetch.bzl", "conda_repository", "pypi_repository")
load("//platforms/repos:gcc.bzl", "gcc_repository")
load("//platforms/repos:host.bzl", "qemu_x86_64_repository", "wine_repository")
load(
    "//tools:versions.bzl",
    "DOCTEST",
    "EXECUTORCH",
    "FLATBUFFERS",
    "GCC",
    "HIGHWAY",
    "PYBIND11",
    "PYTEST",
    "QEMU_AARCH64",
    "WHEEL_TOOLS",
)

def _build_file(name):
    return Label("//platforms/repos:%s.BUILD" % name)

def _tools(_module_ctx):
    for target, specs in GCC.items():
        gcc_repository(name = "gcc_" + target, specs = specs, target = target)
    cpython_repositories(name = "cpython")

    for name, spec in {"doctest": DOCTEST, "highway": HIGHWAY}.items():
        conda_repository(name = name, build_file = _build_file(name), specs = [spec], dependencies = False)
    for name, spec in {"flatbuffers": FLATBUFFERS, "qemu_aarch64": QEMU_AARCH64}.items():
        conda_repository(name = name, build_file = _build_file(name), specs = [spec])

    for name, spec in {"executorch_schemas": EXECUTORCH, "pybind11": PYBIND11}.items():
        pypi_repository(name = name, build_file = _build_file(name), specs = [spec])
    for name, specs in {"pytest": PYTEST, "wheel_tools": WHEEL_TOOLS}.items():
        pypi_repository(name = name, build_file = _build_file("python_packages"), specs = specs)

    qemu_x86_64_repository(name = "qemu_x86_64")
    wine_repository(name = "host_wine")

tools = module_extension(implementation = _tools)
