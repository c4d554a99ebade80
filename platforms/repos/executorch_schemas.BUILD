package(default_visibility = ["//visibility:public"])

exports_files(glob(["executorch/**/*.fbs"]))

filegroup(
    name = "license",
    srcs = glob(["executorch-*.dist-info/licenses/LICENSE"]),
)
