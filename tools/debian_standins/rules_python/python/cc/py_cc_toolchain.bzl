"""Stand-in for py_cc_toolchain(). Only the real pybind_extension() reads that toolchain."""

def py_cc_toolchain(name, **_kwargs):
    native.filegroup(name = name)
