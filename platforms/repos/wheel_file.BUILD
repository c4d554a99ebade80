filegroup(
    name = "wheel",
    srcs = glob(["*.whl"]),
    visibility = ["//visibility:public"],
)
