"""The platforms that wheels are built for."""

load("//matrix:wheelmatrix/data/platforms.bzl", "PLATFORMS")

def _constraints(name):
    os, _, cpu = name.partition("_")
    return [Label("@platforms//os:" + os), Label("@platforms//cpu:" + cpu)]

TARGETS = {name: struct(constraints = _constraints(name), **PLATFORMS[name]) for name in sorted(PLATFORMS)}

# The one platform that tools run on.
HOST = "linux_x86_64"

def python_tag(version):
    """The ABI tag of a CPython: cp312 for 3.12, and cp314t for the free-threaded 3.14t."""
    return "cp" + version.replace(".", "")

def runtime_licenses(platform):
    """For py_wheel's extra_distinfo_files: the licences of what the compiler links into every binary."""
    licenses = {Label("@gcc_%s//:runtime_license" % platform): "licenses/LICENSE.gcc"}
    mingw = {Label("@gcc_windows_x86_64//:mingw_license"): "licenses/LICENSE.mingw-w64"}
    return licenses | (mingw if platform.startswith("windows") else {})
