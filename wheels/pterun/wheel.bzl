"""What pterun's wheels hold."""

load("@bazel_skylib//rules:write_file.bzl", "write_file")
load("//bindings/sdk:defs.bzl", "sdk_files")
load("//platforms:targets.bzl", "TARGETS", "runtime_licenses")
load("//runtime:libraries.bzl", "if_shared")

_LIBRARIES = {
    "//kernels:libpterun_kernels": "pterun/lib/",
    "//runtime:libpterun": "pterun/lib/",
    "//runtime/backends/xnnpack:libpterun_backend_xnnpack": "pterun/lib/",
    "//runtime/threadpool:libpterun_threadpool": "pterun/lib/",
}

_LICENSES = {
    "//:LICENSE": "licenses/LICENSE",
    "//wheels/pterun:NOTICE": "licenses/NOTICE",
    "@dlpack//:license": "licenses/LICENSE.dlpack",
    "@executorch//:license": "licenses/LICENSE.executorch",
    "@flatbuffers//:license": "licenses/LICENSE.flatbuffers",
    "@highway//:license": "licenses/LICENSE.highway",
    "@pybind11//:license": "licenses/LICENSE.pybind11",
    "@xxhash//:license": "licenses/LICENSE.xxhash",
}

def define_wheel(wheel, _siblings, **kwargs):
    """See docs/packages.md.

    Args:
      wheel: an entry of the plan.
      _siblings: unused.
      **kwargs: for the targets that it declares.

    Returns:
      The arguments of matrix_wheel().
    """
    version = wheel.target + "_version"
    write_file(name = version, out = version + ".py", content = ["__version__ = %r" % wheel.version, ""], **kwargs)
    suffix = TARGETS[wheel.platform].extension_suffix.format(python = wheel.python.replace(".", ""))
    sdk = sdk_files(wheel.target + "_sdk", wheel.platform, wheel.version, **kwargs)
    return {
        "classifiers": [
            "License :: OSI Approved :: Apache Software License",
            "Topic :: Scientific/Engineering :: Artificial Intelligence",
            "Typing :: Typed",
        ],
        "console_scripts": {"pterun": "pterun.cli:main"},
        "description_file": "//wheels/pterun:description.txt",
        "extra_distinfo_files": _LICENSES | runtime_licenses(wheel.platform),
        "extra_requires": {"llm": ["jinja2>=3.1.6", "tokenizers>=0.20,<1"]},
        "files": if_shared(_LIBRARIES | sdk, {}) | {
            "//bindings:native_%s" % wheel.abi_tag: "pterun/_native" + suffix,
            "//bindings:command_line_files": "pterun/cli/",
            "//bindings:llm_files": "pterun/llm/",
            "//bindings:python_files": "pterun/",
            version: "pterun/_version.py",
        },
        "license": "Apache-2.0",
        "requires": ["numpy>=1.24"],
    }
