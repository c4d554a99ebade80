load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "libfuzzer",
    srcs = glob([
        "lib/clang/*/lib/linux/libclang_rt.fuzzer-x86_64.a",
        "lib/clang/*/lib/x86_64-*/libclang_rt.fuzzer.a",
    ])[:1],
    linkstatic = True,
    visibility = ["//visibility:public"],
)
