load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "doctest",
    hdrs = glob(["include/doctest/*.h"]),
    includes = ["include"],
    linkstatic = True,
)
