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

exports_files(["contents.zip"])
