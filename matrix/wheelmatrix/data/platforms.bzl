"""The platforms that wheels are built for, and what each ecosystem calls them.

Bazel loads this file and wheelmatrix reads it, so it holds one literal. The keys are the names in //platforms.
"""

# buildifier: disable=unsorted-dict-items
PLATFORMS = {
    "linux_x86_64": {
        "conda_subdir": "linux-64",
        "extension_suffix": ".cpython-{python}-x86_64-linux-gnu.so",
        "name": "linux",
        "triple": "x86_64-conda-linux-gnu",
        "wheel_tag": "manylinux_2_28_x86_64",
    },
    "windows_x86_64": {
        "conda_subdir": "win-64",
        "extension_suffix": ".cp{python}-win_amd64.pyd",
        "name": "windows",
        "triple": "x86_64-w64-mingw32",
        "wheel_tag": "win_amd64",
    },
    "linux_aarch64": {
        "conda_subdir": "linux-aarch64",
        "extension_suffix": ".cpython-{python}-aarch64-linux-gnu.so",
        "name": "linux_aarch64",
        "triple": "aarch64-conda-linux-gnu",
        "wheel_tag": "manylinux_2_28_aarch64",
    },
}
