load("@rules_cc//cc/toolchains:cc_toolchain.bzl", "cc_toolchain")
load("{config_bzl}", "gcc_config")

package(default_visibility = ["//visibility:public"])

# Every file here is staged for every action that uses it, so the lists are kept short.
filegroup(
    name = "programs",
    srcs = glob(
        [
            "bin/*",
            "lib/*.so*",
            "libexec/gcc/{triple}/*/*",
            "{triple}/bin/*",
        ],
        allow_empty = True,
    ),
)

filegroup(
    name = "compiler_files",
    srcs = [":programs"] + glob(
        [
            "lib/gcc/{triple}/*/include*/**",
            "{triple}/include/**",
            "{triple}/sysroot/usr/include/**",
        ],
        allow_empty = True,
        exclude = [
            "**/*.idl",
            "**/c++/ext/pb_ds/**",
            "**/c++/experimental/**",
        ],
    ),
)

filegroup(
    name = "linker_files",
    srcs = [":programs"] + glob(
        [
            "lib/gcc/{triple}/*/*",
            "{triple}/lib*/*",
            "{triple}/sysroot/lib*/*",
            "{triple}/sysroot/usr/lib*/*",
        ],
        allow_empty = True,
    ),
)

filegroup(
    name = "all_files",
    srcs = [
        ":compiler_files",
        ":linker_files",
    ],
)

alias(
    name = "compiler",
    actual = "bin/{triple}-g++",
)

filegroup(
    name = "sysroot",
    srcs = glob(
        ["{triple}/sysroot/lib*/*"],
        allow_empty = True,
    ),
)

[
    filegroup(
        name = sanitizer,
        srcs = glob(
            ["lib/lib%s.so.*.*.*" % library for library in libraries],
            allow_empty = True,
        ),
    )
    for sanitizer, libraries in {
        "asan": [
            "asan",
            "ubsan",
        ],
        "tsan": ["tsan"],
    }.items()
]

filegroup(
    name = "runtime_license",
    srcs = ["share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"],
)

filegroup(
    name = "mingw_license",
    srcs = glob(
        ["licenses/mingw-w64-*-crt-git/COPYING"],
        allow_empty = True,
    ),
)

gcc_config(
    name = "config",
    target = "{target}",
    triple = "{triple}",
)

cc_toolchain(
    name = "toolchain",
    all_files = ":all_files",
    ar_files = ":programs",
    as_files = ":compiler_files",
    compiler_files = ":compiler_files",
    dwp_files = ":programs",
    linker_files = ":linker_files",
    objcopy_files = ":programs",
    strip_files = ":programs",
    supports_param_files = True,
    toolchain_config = ":config",
)
