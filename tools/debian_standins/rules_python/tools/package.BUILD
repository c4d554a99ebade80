load("@pterun//platforms:python.bzl", "python_binary")

python_binary(
    name = "wheelmaker",
    main = "wheelmaker.py",
    visibility = ["//visibility:public"],
    deps = ["@pterun//matrix:wheel_writer"],
)
