"""pterun's wheel for one version of CPython and the target platform."""

load("@rules_python//python:packaging.bzl", "py_wheel")
load("//platforms:targets.bzl", "python_tag", "select_by_target")
load("//runtime:libraries.bzl", "if_shared")
load("//runtime:version.bzl", "VERSION")
load("//tools:versions.bzl", "PYTHONS")
load("//tools:wheel_rules.bzl", "wheel_contents")

LIBRARIES = {
    "//kernels:libpterun_kernels": "pterun/lib/",
    "//runtime:libpterun": "pterun/lib/",
    "//runtime/threadpool:libpterun_threadpool": "pterun/lib/",
}

_LICENSES = {
    "//:LICENSE": "licenses/LICENSE",
    "//platforms:gcc_runtime_license": "licenses/LICENSE.gcc",
    "//wheels/pterun:NOTICE": "licenses/NOTICE",
    "@executorch_schemas//:license": "licenses/LICENSE.executorch",
    "@flatbuffers//:license": "licenses/LICENSE.flatbuffers",
    "@highway//:license": "licenses/LICENSE.highway",
    "@pybind11//:license": "licenses/LICENSE.pybind11",
}

def pterun_wheel(name, python, libraries = LIBRARIES, **kwargs):
    """Declares the py_wheel.

    Args:
      name: the target's name.
      python: "3.12", for example.
      libraries: from a shared library to its place in the wheel.
      **kwargs: attributes common to all rules.
    """
    tag = python_tag(python)
    extension = "//bindings:native_%s.so" % tag
    wheel_contents(
        name = name + "_contents",
        files = {"//bindings:python_files": "pterun/"} | if_shared(libraries, {}) | select_by_target(
            lambda _, target: {extension: "pterun/_native" + target.extension_suffix.format(python = tag[2:])},
        ),
        **kwargs
    )
    py_wheel(
        name = name,
        abi = tag,
        classifiers = [
            "License :: OSI Approved :: Apache Software License",
            "Topic :: Scientific/Engineering :: Artificial Intelligence",
            "Typing :: Typed",
        ],
        description_file = "//wheels/pterun:description.txt",
        distribution = "pterun",
        extra_distinfo_files = _LICENSES | select({
            "@platforms//os:windows": {"@gcc_windows_x86_64//:mingw_license": "licenses/LICENSE.mingw-w64"},
            "//conditions:default": {},
        }),
        license = "Apache-2.0",
        platform = select_by_target(lambda _, target: target.wheel_tag),
        python_requires = ">=" + PYTHONS[0],
        python_tag = tag,
        requires = ["numpy>=1.24"],
        strip_path_prefixes = ["%s/%s_contents/" % (native.package_name(), name)],
        version = VERSION,
        deps = [name + "_contents"],
        **kwargs
    )
