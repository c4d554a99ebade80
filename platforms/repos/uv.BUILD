alias(
    name = "uv",
    actual = "bin/uv",
    visibility = ["//visibility:public"],
)
