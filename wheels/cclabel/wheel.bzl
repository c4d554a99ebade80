"""What cclabel's wheels hold."""

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("//platforms:targets.bzl", "runtime_licenses")
load("//runtime/backends/cuda/driver:defs.bzl", "cuda_device_code")

_EXPORTS = "//wheels/cclabel:exports.lds"

def define_wheel(wheel, siblings, **kwargs):
    """See docs/packages.md.

    Args:
      wheel: an entry of the plan.
      siblings: the package's wheels for the same platform.
      **kwargs: for the targets that it declares.

    Returns:
      The arguments of matrix_wheel().
    """
    is_windows = wheel.platform.startswith("windows")
    file_name = "cclabel.dll" if is_windows else "libcclabel.so"
    library = "%s_library/%s" % (wheel.target, file_name)
    cuda_device_code(
        name = wheel.target + "_device",
        src = "//wheels/cclabel:src/kernels.cu",
        hdrs = ["//wheels/cclabel:src/threads.h"],
        siblings = siblings,
        wheel = wheel,
        **kwargs
    )
    cc_binary(
        name = library,
        additional_linker_inputs = [_EXPORTS],
        features = ["own_search_path"],
        linkopts = [] if is_windows else ["-Wl,--version-script=$(location %s)" % _EXPORTS],
        linkshared = True,
        deps = [wheel.target + "_device", "//wheels/cclabel:host"],
        **kwargs
    )
    return {
        "description_file": "//wheels/cclabel:description.txt",
        "extra_distinfo_files": {"//:LICENSE": "licenses/LICENSE"} | runtime_licenses(wheel.platform),
        "files": {
            "//wheels/cclabel:python_files": "cclabel/",
            library: "cclabel/" + file_name,
        },
        "license": "Apache-2.0",
        "requires": ["torch>=2.4"],
    }
