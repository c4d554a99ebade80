"""The platforms that wheels are built for, and what each ecosystem calls them."""

TARGETS = {
    "linux_aarch64": struct(
        conda_subdir = "linux-aarch64",
        constraints = [Label("@platforms//os:linux"), Label("@platforms//cpu:aarch64")],
        extension_suffix = ".cpython-{python}-aarch64-linux-gnu.so",
        triple = "aarch64-conda-linux-gnu",
        wheel_tag = "manylinux_2_28_aarch64",
    ),
    "linux_x86_64": struct(
        conda_subdir = "linux-64",
        constraints = [Label("@platforms//os:linux"), Label("@platforms//cpu:x86_64")],
        extension_suffix = ".cpython-{python}-x86_64-linux-gnu.so",
        triple = "x86_64-conda-linux-gnu",
        wheel_tag = "manylinux_2_28_x86_64",
    ),
    "windows_x86_64": struct(
        conda_subdir = "win-64",
        constraints = [Label("@platforms//os:windows"), Label("@platforms//cpu:x86_64")],
        extension_suffix = ".cp{python}-win_amd64.pyd",
        triple = "x86_64-w64-mingw32",
        wheel_tag = "win_amd64",
    ),
}

# The one platform that tools run on.
HOST = "linux_x86_64"

def python_tag(version):
    """The wheel tag of a CPython version: cp312 for 3.12."""
    return "cp" + version.replace(".", "")

def runtime_licenses(platform):
    """For py_wheel's extra_distinfo_files: the licences of what the compiler links into every binary."""
    licenses = {Label("@gcc_%s//:runtime_license" % platform): "licenses/LICENSE.gcc"}
    mingw = {Label("@gcc_windows_x86_64//:mingw_license"): "licenses/LICENSE.mingw-w64"}
    return licenses | (mingw if platform.startswith("windows") else {})
