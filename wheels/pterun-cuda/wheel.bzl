"""What the wheels of pterun's CUDA backend hold."""

load("@bazel_skylib//rules:write_file.bzl", "write_file")
load("//platforms:targets.bzl", "runtime_licenses")
load("//runtime/backends/cuda:defs.bzl", "cuda_backend_library")

# By CUDA's major. These are wide, since each torch pins one release.
_CUBLAS = {"12": "nvidia-cublas-cu12", "13": "nvidia-cublas>=13,<14"}

def define_wheel(wheel, siblings, **kwargs):
    """See docs/packages.md.

    Args:
      wheel: an entry of the plan.
      siblings: the package's wheels for the same platform.
      **kwargs: for the targets that it declares.

    Returns:
      The arguments of matrix_wheel().
    """
    version = wheel.target + "_version"
    write_file(name = version, out = version + ".py", content = ["__version__ = %r" % wheel.version, ""], **kwargs)
    library = wheel.target + "_library/libpterun_backend_cuda"
    cuda_backend_library(name = library, siblings = siblings, wheel = wheel, **kwargs)
    return {
        "classifiers": [
            "Environment :: GPU :: NVIDIA CUDA",
            "License :: OSI Approved :: Apache Software License",
            "Topic :: Scientific/Engineering :: Artificial Intelligence",
            "Typing :: Typed",
        ],
        "description_file": "//wheels/pterun-cuda:description.txt",
        "extra_distinfo_files": {"//:LICENSE": "licenses/LICENSE"} | runtime_licenses(wheel.platform),
        "files": {
            "//runtime/backends/cuda:header_files": "pterun_cuda/include/pterun/",
            "//wheels/pterun-cuda:pterun_cuda.cmake": "pterun_cuda/lib/",
            "//wheels/pterun-cuda:python_files": "pterun_cuda/",
            library: "pterun_cuda/lib/",
            version: "pterun_cuda/_version.py",
        },
        "license": "Apache-2.0",
        # A static build has no libpterun to link.
        "only_if": "//runtime:is_shared",
        "requires": ["pterun==" + wheel.version.partition("+")[0], _CUBLAS[wheel.cuda.partition(".")[0]]],
    }
