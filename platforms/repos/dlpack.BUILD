load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "dlpack",
    hdrs = ["include/dlpack/dlpack.h"],
    includes = ["include"],
    linkstatic = True,
)

filegroup(
    name = "license",
    srcs = ["licenses/dlpack/LICENSE"],
)
