load("@rules_cc//cc:cc_library.bzl", "cc_library")

cc_library(
    name = "libfuzzer",
    srcs = glob([
        "lib/clang/*/lib/linux/libclang_rt.fuzzer-x86_64.a",
    ])[:1],
    linkstatic = True,
    visibility = ["//visibility:public"],
)
