"""What cclabel's wheels hold."""

load("@bazel_skylib//rules:write_file.bzl", "write_file")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//platforms:cuda.bzl", "cuda_device_library")
load("//platforms:targets.bzl", "runtime_licenses")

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
    cuda_device_library(
        name = wheel.target + "_device",
        src = "//wheels/cclabel:src/kernels.cu",
        hdrs = ["//wheels/cclabel:src/threads.h"],
        arch_list = wheel.arch_list,
        cuda = wheel.cuda,
        symbol = "cclabel_fatbin",
        **kwargs
    )
    cc_binary(
        name = library,
        additional_linker_inputs = [_EXPORTS],
        features = ["own_search_path"],
        linkopts = [] if is_windows else ["-Wl,--version-script=$(location %s)" % _EXPORTS],
        linkshared = True,
        deps = [wheel.target + "_device", "//wheels/cclabel:cpu"],
        **kwargs
    )
    write_file(
        name = wheel.target + "_siblings",
        out = wheel.target + "_siblings.json",
        content = [json.encode({
            "installed": wheel.filename,
            "wheels": {other.filename: {"arch_list": other.arch_list, "cuda": other.cuda} for other in siblings},
        })],
        **kwargs
    )
    return {
        "description_file": "//wheels/cclabel:description.txt",
        "extra_distinfo_files": {"//:LICENSE": "licenses/LICENSE"} | runtime_licenses(wheel.platform),
        "files": {
            "//wheels/cclabel:python_files": "cclabel/",
            library: "cclabel/" + file_name,
            wheel.target + "_siblings": "cclabel/_wheels.json",
        },
        "license": "Apache-2.0",
        "requires": ["torch>=2.4"],
    }
