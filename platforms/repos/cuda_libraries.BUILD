load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "headers",
    srcs = glob(["targets/x86_64-linux/include/**"]),
)

cc_library(
    name = "cublas_headers",
    hdrs = glob(["targets/x86_64-linux/include/cublas*.h"]),
    includes = ["targets/x86_64-linux/include"],
    linkstatic = True,
    deps = ["@%{nvcc}//:runtime_headers"],
)
