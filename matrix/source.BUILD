package(default_visibility = ["//visibility:public"])

# Without what no compiler reads, so that editing it compiles nothing again.
filegroup(
    name = "sources",
    srcs = glob(
        ["source/**"],
        exclude = [
            "**/*:*",
            "**/*.md",
            "**/*.py",
            "**/PKG-INFO",
        ],
    ),
)

filegroup(
    name = "python_files",
    srcs = glob(
        ["payload/**"],
        allow_empty = True,
    ),
)

filegroup(
    name = "dist_info",
    srcs = glob(["dist-info/**"]),
)
