load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

_WINDOWS = bool(glob(
    ["*.exe"],
    allow_empty = True,
))

_INCLUDE = "include" if _WINDOWS else "include/python{version}"

filegroup(
    name = "header_files",
    srcs = glob([_INCLUDE + "/**/*.h"]),
)

cc_library(
    name = "headers",
    hdrs = [":header_files"],
    # Windows has one pyconfig.h for both ABIs.
    defines = ["Py_GIL_DISABLED=1"] if _WINDOWS and "{version}".endswith("t") else [],
    includes = [_INCLUDE],
    linkstatic = True,
)

# On Windows an extension links against the interpreter's DLL; on Linux against nothing.
filegroup(
    name = "import_library",
    srcs = glob(
        ["libs/python3*.lib"],
        allow_empty = True,
        exclude = [
            "libs/python3.lib",
            "libs/python3t.lib",
        ],
    ),
)

alias(
    name = "interpreter",
    actual = "python.exe" if _WINDOWS else "bin/python{version}",
)

filegroup(
    name = "files",
    srcs = glob(
        [
            "*.dll",
            "DLLs/*",
            "Lib/**",
            "Library/bin/*.dll",
            "lib/*.so*",
            "lib/python{version}/**",
        ],
        allow_empty = True,
        exclude = [
            "**/* *",
            "**/__pycache__/**",
            "**/idlelib/**",
            "**/site-packages/**",
            "**/test/**",
        ],
    ),
)
