load("@rules_python//python:py_library.bzl", "py_library")

py_library(
    name = "packages",
    data = glob(
        [
            "*/**",
            "*.py",
        ],
        allow_empty = True,
    ),
    imports = ["."],
    visibility = ["//visibility:public"],
)
