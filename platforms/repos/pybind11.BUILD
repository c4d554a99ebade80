load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "pybind11",
    hdrs = glob(["pybind11/include/**/*.h"]),
    includes = ["pybind11/include"],
    linkstatic = True,
)

filegroup(
    name = "license",
    srcs = glob(["pybind11-*.dist-info/licenses/LICENSE"]),
)

# pybind_extension() selects on this.
config_setting(
    name = "msvc_compiler",
    flag_values = {"@bazel_tools//tools/cpp:compiler": "msvc-cl"},
)
