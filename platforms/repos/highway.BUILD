load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "highway",
    hdrs = glob(["include/hwy/**/*.h"]),
    defines = ["HWY_HEADER_ONLY"],
    includes = ["include"],
    linkstatic = True,
)

filegroup(
    name = "license",
    srcs = ["licenses/libhwy/LICENSE"],
)
