"""Stand-in for pybind_extension(): defines NAME.so and its alias NAME, as the real one does."""

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")

def pybind_extension(name, deps = [], linkopts = [], **kwargs):
    cc_binary(
        name = name + ".so",
        deps = deps + [Label("@pybind11")],
        linkopts = linkopts + ["-Wl,-Bsymbolic"],
        linkshared = True,
        **kwargs
    )
    native.alias(name = name, actual = name + ".so")
