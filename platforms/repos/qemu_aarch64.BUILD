package(default_visibility = ["//visibility:public"])

alias(
    name = "program",
    actual = "bin/qemu-execve-aarch64",
)

filegroup(
    name = "libraries",
    srcs = glob(["lib/*.so*"]),
)
