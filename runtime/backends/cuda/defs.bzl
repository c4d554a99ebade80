"""Links the backend's host code, which is compiled once for a platform, with one wheel's device code."""

load("//runtime:libraries.bzl", "pterun_shared_library")
load("//runtime/backends/cuda/driver:defs.bzl", "cuda_device_code")

def outside_a_wheel(name, cuda, arch_list):
    """Stands for the wheel, in a library that none holds. Its errors call it `name`."""
    return struct(arch_list = arch_list, cuda = cuda, filename = name)

def cuda_backend_library(name, wheel, siblings = [], src = "//runtime/backends/cuda:kernels.cu", hdrs = [Label(":device_sources"), Label("//runtime:header_files")], **kwargs):
    """Declares libpterun_backend_cuda.

    Args:
      name: the target's name. If it has a folder, the library is made in that.
      wheel: as for cuda_device_code().
      siblings: as for cuda_device_code().
      src: the kernels.
      hdrs: what they include.
      **kwargs: attributes common to all rules.
    """
    cuda_device_code(name = name + "_device", src = src, hdrs = hdrs, includes = ["runtime/include"], siblings = siblings, wheel = wheel, **kwargs)
    pterun_shared_library(
        name = name,
        dynamic_deps = [Label("//runtime:libpterun"), Label("//runtime/threadpool:libpterun_threadpool")],
        library = "libpterun_backend_cuda",
        search_path = "$ORIGIN/../../pterun/lib",
        deps = [Label(":cuda"), name + "_device"],
        **kwargs
    )
