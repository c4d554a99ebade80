load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

[
    alias(
        name = program,
        actual = "bin/" + program,
    )
    for program in [
        "cuobjdump",
        "fatbinary",
        "nvcc",
    ]
]

filegroup(
    name = "files",
    srcs = glob([
        "bin/**",
        "nvvm/**",
        "targets/x86_64-linux/include/**",
        "targets/x86_64-linux/nvvm/**",
    ]),
)

cc_library(
    name = "runtime_headers",
    hdrs = glob(["targets/x86_64-linux/include/**"]),
    includes = ["targets/x86_64-linux/include"],
    linkstatic = True,
)

cc_library(
    name = "driver_headers",
    hdrs = ["targets/x86_64-linux/include/cuda.h"],
    includes = ["targets/x86_64-linux/include"],
    linkstatic = True,
)
