load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "xxhash",
    hdrs = ["include/xxhash.h"],
    includes = ["include"],
    linkstatic = True,
)

filegroup(
    name = "license",
    srcs = ["licenses/xxhash/LICENSE"],
)
