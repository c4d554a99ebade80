load("@rules_python//python:py_library.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

exports_files(glob(["executorch/**/*.fbs"]))

filegroup(
    name = "license",
    srcs = glob(["executorch-*.dist-info/licenses/LICENSE"]),
)

# Enough to run programs, given torch. Exporting needs more dependencies.
py_library(
    name = "packages",
    data = glob(
        ["*/**"],
        exclude = ["**/* *"],
    ),
    imports = ["."],
)
