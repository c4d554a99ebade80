load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "flatbuffers",
    hdrs = glob(["include/flatbuffers/*.h"]),
    includes = ["include"],
    linkstatic = True,
)

filegroup(
    name = "license",
    srcs = ["licenses/flatbuffers/LICENSE"],
)

alias(
    name = "flatc",
    actual = "bin/flatc",
)

filegroup(
    name = "flatc_libraries",
    srcs = glob(["lib/*.so*"]),
)
