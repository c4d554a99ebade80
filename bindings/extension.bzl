"""The pybind11 extension for one version of CPython."""

load("@pybind11_bazel//:build_defs.bzl", "pybind_extension")
load("//runtime:libraries.bzl", "SHIPPED_FEATURES", "SHIPPED_LINKER_INPUTS", "if_shared", "shipped_link_flags")

def native_extension(name, python_tag, platforms):
    """The extension module. It links the shared libraries, or holds everything under --//runtime:shared=false.

    Args:
      name: the target's name.
      python_tag: cp312, for example.
      platforms: the names of those that have this Python.
    """

    # pybind_extension() takes no constraints, so it inherits them from these two.
    constraints = select({"//platforms:is_" + each: [] for each in platforms} | {"//conditions:default": ["@platforms//:incompatible"]})
    headers, import_library = name + "_headers", name + "_import_library"
    native.alias(name = headers, actual = "@cpython//:%s_headers" % python_tag, target_compatible_with = constraints)

    # Bazel drops an import library that a dependency brings once dynamic_deps is in use.
    native.filegroup(name = import_library, srcs = ["@cpython//:%s_import_library" % python_tag], target_compatible_with = constraints)
    pybind_extension(
        name = name,
        srcs = ["module.cc"] + native.glob(["*.h"], exclude = ["thread_exit.h"]),
        additional_linker_inputs = SHIPPED_LINKER_INPUTS + [import_library],
        # A free-threaded Python reads its thread's id at gs:48, which GCC takes for a null pointer.
        copts = select({
            "@platforms//os:windows": ["--param=min-pagesize=0"] if python_tag.endswith("t") else [],
            "//conditions:default": [],
        }),
        dynamic_deps = if_shared([
            "//kernels:libpterun_kernels",
            "//runtime:libpterun",
            "//runtime/backends/xnnpack:libpterun_backend_xnnpack",
            "//runtime/threadpool:libpterun_threadpool",
        ]),
        features = SHIPPED_FEATURES,
        linkopts = shipped_link_flags("$$ORIGIN/lib") + select({
            "@platforms//os:windows": ["$(location %s)" % import_library],
            "//conditions:default": [],
        }),
        deps = [
            ":thread_exit",
            "//kernels",
            "//runtime",
            "//runtime:support",
            "//runtime/backends/xnnpack",
            "//runtime/threadpool",
            headers,
            "@dlpack",
        ],
    )
