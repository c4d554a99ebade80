load("@rules_python//python:defs.bzl", "py_library")

py_library(
    name = "packages",
    data = glob([
        "*/**",
        "*.py",
    ]),
    imports = ["."],
    visibility = ["//visibility:public"],
)
