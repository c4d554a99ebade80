"""nvcc for each CUDA line.

  @cuda//:13.0_nvcc, :13.0_fatbinary, :13.0_cuobjdump    the programs
  @cuda//:13.0_files                                     all that they read
  @cuda//:13.0_driver_headers                            cuda.h, for C++
  @cuda//:13.0_library_headers                           those of cuBLAS and its like
  @cuda//:13.0_cublas_headers                            cublasLt.h, for C++
"""

load("//matrix:wheelmatrix/data/compilers.bzl", "CUDA_EXTRAS", "CUDA_FROM_PYPI", "CUDA_LIBRARY_EXTRAS", "CUDA_LIBRARY_HEADERS", "CUDA_PACKAGES")
load("//platforms:targets.bzl", "HOST", "TARGETS")
load("//tools:versions.bzl", "CUDA_LINES")
load(":aliases.bzl", "aliases_repository")
load(":fetch.bzl", "fetch", "fetch_wheels")

_TARGET = "targets/x86_64-linux/"

def _run(ctx, *command):
    result = ctx.execute(command)
    if result.return_code:
        fail(result.stderr)

def _from_pypi(ctx, extras, folders):
    """Moves folders of NVIDIA's wheels to where conda-forge has them, and drops the libraries."""
    fetch_wheels(ctx, ["cuda-toolkit[%s]==%s" % (",".join(extras), CUDA_FROM_PYPI[ctx.attr.line])], dependencies = True)
    _run(ctx, "mkdir", "-p", _TARGET)
    for folder, place in folders.items():
        _run(ctx, "mv", "nvidia/cu%s/%s" % (ctx.attr.line.partition(".")[0], folder), place)
    ctx.delete("nvidia")

def _nvcc_repository(ctx):
    if ctx.attr.line in CUDA_FROM_PYPI:
        _from_pypi(ctx, CUDA_EXTRAS, {"bin": ".", "include": _TARGET, "nvvm": "."})
        _run(ctx, "chmod", "-R", "+x", "bin", "nvvm/bin")
        profile = ctx.read("bin/nvcc.profile", watch = "no")
        ctx.file("bin/nvcc.profile", profile.replace("$(TOP)/include", "$(TOP)/%sinclude" % _TARGET))
    else:
        specs = ["%s=%s" % (package.format(subdir = TARGETS[HOST].conda_subdir), ctx.attr.line) for package in CUDA_PACKAGES]
        fetch(ctx, "conda", specs = specs, subdir = TARGETS[HOST].conda_subdir, dependencies = False)

    # From 12.6 nvcc looks for it here, where a package that is not fetched would put a link.
    ctx.symlink("nvvm", _TARGET + "nvvm")
    ctx.template("BUILD.bazel", Label(":nvcc.BUILD"), executable = False)

_nvcc = repository_rule(implementation = _nvcc_repository, attrs = {"line": attr.string()})

def _library_headers_repository(ctx):
    if ctx.attr.line in CUDA_FROM_PYPI:
        _from_pypi(ctx, CUDA_LIBRARY_EXTRAS, {"include": _TARGET})
    else:
        specs = CUDA_LIBRARY_HEADERS + ["cuda-version=" + ctx.attr.line]
        fetch(ctx, "conda", specs = specs, subdir = TARGETS[HOST].conda_subdir, dependencies = False, solve = True)
    ctx.template("BUILD.bazel", Label(":cuda_libraries.BUILD"), {"%{nvcc}": ctx.attr.nvcc}, executable = False)

_library_headers = repository_rule(implementation = _library_headers_repository, attrs = {"line": attr.string(), "nvcc": attr.string()})

def cuda_repositories(name):
    """Declares the repositories.

    Args:
      name: the name of the one with the aliases.
    """
    aliases = {}
    for line in CUDA_LINES:
        repository = "nvcc_" + line.replace(".", "_")
        _nvcc(name = repository, line = line)
        _library_headers(name = repository + "_libraries", line = line, nvcc = repository)
        aliases[line + "_library_headers"] = repr("@%s_libraries//:headers" % repository)
        aliases[line + "_cublas_headers"] = repr("@%s_libraries//:cublas_headers" % repository)
        for part in ["cuobjdump", "driver_headers", "fatbinary", "files", "nvcc"]:
            aliases["%s_%s" % (line, part)] = repr("@%s//:%s" % (repository, part))
    aliases_repository(name = name, aliases = aliases)
