# Ninja and pkg-config lie beside it.
alias(
    name = "cmake",
    actual = "bin/cmake",
    visibility = ["//visibility:public"],
)
