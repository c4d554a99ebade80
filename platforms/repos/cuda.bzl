"""nvcc for each CUDA line.

  @cuda//:13.0_nvcc, :13.0_fatbinary, :13.0_cuobjdump    the programs
  @cuda//:13.0_files                                     all that they read
  @cuda//:13.0_driver_headers                            cuda.h, for C++
  @cuda//:13.0_library_headers                           those of cuBLAS and its like
  @cuda//:13.0_cublas_headers                            cublasLt.h, for C++
"""

load("//platforms:targets.bzl", "HOST", "TARGETS")
load("//tools:versions.bzl", "CUDA_LIBRARY_HEADERS", "CUDA_LINES", "CUDA_PACKAGES")
load(":aliases.bzl", "aliases_repository")
load(":fetch.bzl", "fetch")

def _nvcc_repository(ctx):
    fetch(ctx, "conda", specs = ctx.attr.specs, subdir = TARGETS[HOST].conda_subdir, dependencies = False)

    # From 12.6 nvcc looks for it here, where a package that is not fetched would put a link.
    ctx.symlink("nvvm", "targets/x86_64-linux/nvvm")
    ctx.template("BUILD.bazel", Label(":nvcc.BUILD"), executable = False)

_nvcc = repository_rule(implementation = _nvcc_repository, attrs = {"specs": attr.string_list()})

def _library_headers_repository(ctx):
    fetch(ctx, "conda", specs = ctx.attr.specs, subdir = TARGETS[HOST].conda_subdir, dependencies = False, solve = True)
    ctx.template("BUILD.bazel", Label(":cuda_libraries.BUILD"), {"%{nvcc}": ctx.attr.nvcc}, executable = False)

_library_headers = repository_rule(implementation = _library_headers_repository, attrs = {"nvcc": attr.string(), "specs": attr.string_list()})

def cuda_repositories(name):
    """Declares the repositories.

    Args:
      name: the name of the one with the aliases.
    """
    aliases = {}
    for line in CUDA_LINES:
        repository = "nvcc_" + line.replace(".", "_")
        _nvcc(name = repository, specs = ["%s=%s" % (package, line) for package in CUDA_PACKAGES])
        _library_headers(name = repository + "_libraries", nvcc = repository, specs = CUDA_LIBRARY_HEADERS + ["cuda-version=" + line])
        aliases[line + "_library_headers"] = repr("@%s_libraries//:headers" % repository)
        aliases[line + "_cublas_headers"] = repr("@%s_libraries//:cublas_headers" % repository)
        for part in ["cuobjdump", "driver_headers", "fatbinary", "files", "nvcc"]:
            aliases["%s_%s" % (line, part)] = repr("@%s//:%s" % (repository, part))
    aliases_repository(name = name, aliases = aliases)
