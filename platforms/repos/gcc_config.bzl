"""The command lines of the GCC toolchains. Every path in them is relative to the execution root."""

load("@rules_cc//cc:action_names.bzl", "ACTION_NAMES", "ALL_CC_COMPILE_ACTION_NAMES", "ALL_CC_LINK_ACTION_NAMES", "DYNAMIC_LIBRARY_LINK_ACTION_NAMES")
load("@rules_cc//cc:cc_toolchain_config_lib.bzl", "artifact_name_pattern", "feature", "flag_group", "flag_set", "tool_path", "with_feature_set")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/toolchains:cc_toolchain_config_info.bzl", "CcToolchainConfigInfo")

_COMPILE = ALL_CC_COMPILE_ACTION_NAMES
_LINK = ALL_CC_LINK_ACTION_NAMES

def _flags(name, actions, flags, enabled = True, **conditions):
    group = flag_group(flags = flags, **conditions)
    return feature(name = name, enabled = enabled, flag_sets = [flag_set(actions = actions, flag_groups = [group])])

def _common_features():
    return [
        _flags("reproducible", _COMPILE, [
            "-no-canonical-prefixes",
            "-fno-canonical-system-headers",
            "-Wdate-time",
            "-fdebug-prefix-map=/proc/self/cwd=.",
        ]),
        # Without it, rules_cc 0.2 would have GCC warn about other people's headers.
        feature(name = "system_include_paths", enabled = True),
        _flags("warnings", _COMPILE, ["-Wall", "-Wextra", "-Werror"]),
        _flags("hidden_by_default", _COMPILE, ["-fvisibility=hidden"]),
        _flags("cxx", [ACTION_NAMES.cpp_compile], ["-std=c++20", "-fvisibility-inlines-hidden"]),
        _flags("c", [ACTION_NAMES.c_compile], ["-xc", "-std=c11"]),
        _flags("opt", _COMPILE, ["-O2", "-DNDEBUG"], enabled = False),
        _flags("dbg", _COMPILE, ["-g"], enabled = False),
        _flags("link", _LINK, ["-no-canonical-prefixes", "-Wl,--gc-sections"]),
        _flags("no_debug_info", _LINK, ["-Wl,--strip-debug"]),
    ]

def _sanitizer(name, checks, libraries):
    """Programs hold its runtime. Whatever loads a library must preload it."""

    # Optimizing instrumented code is slow, and removes faulty accesses before they can be seen.
    # GCC's warnings misfire on it.
    flags = ["-fsanitize=" + checks, "-fno-sanitize-recover=all", "-O0", "-g1", "-Wno-all", "-Wno-extra", "-Wno-error"]
    return feature(name = name, flag_sets = [
        flag_set(actions = _COMPILE + _LINK, flag_groups = [flag_group(flags = flags)]),
        flag_set(actions = [ACTION_NAMES.cpp_link_executable], flag_groups = [flag_group(flags = ["-static-lib" + library for library in libraries])]),
    ])

def _linux_features():
    return [
        _sanitizer("asan", "address,undefined", ["asan", "ubsan"]),
        _sanitizer("tsan", "thread", ["tsan"]),
        _flags("trace_blocks", _COMPILE, ["-fsanitize-coverage=trace-pc"], enabled = False),
        feature(name = "supports_pic", enabled = True),
        feature(name = "prefer_pic_for_opt_binaries", enabled = True),
        _flags("sections", _COMPILE, ["-ffunction-sections", "-fdata-sections"]),
        # manylinux_2_28 allows an older libstdc++ than GCC 14's, so each binary has a private one.
        _flags("private_cxx_runtime", _LINK, ["-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,libstdc++.a:libgcc_eh.a"]),
        # Bazel's search paths lead into its output tree. A binary that leaves it asks for none.
        feature(name = "own_search_path"),
        feature(name = "runtime_library_search_directories", flag_sets = [flag_set(
            actions = _LINK,
            flag_groups = [flag_group(
                flags = ["-Wl,-rpath,$ORIGIN/%{runtime_library_search_directories}"],
                iterate_over = "runtime_library_search_directories",
                expand_if_available = "runtime_library_search_directories",
            )],
            with_features = [with_feature_set(not_features = ["own_search_path"])],
        )]),
        _flags("linux_link", _LINK, ["-pthread", "-Wl,-z,relro,-z,now,-z,noexecstack", "-Wl,--as-needed", "-Wl,--enable-new-dtags"]),
    ]

def _windows_features():
    return [
        feature(name = "targets_windows", enabled = True),
        feature(name = "copy_dynamic_libraries_to_binary", enabled = True),
        feature(name = "supports_interface_shared_libraries", enabled = True),
        feature(name = "has_configured_linker_path", enabled = True),
        # These replace Bazel's built-in features, which are for ELF.
        feature(name = "build_interface_libraries"),
        feature(name = "dynamic_library_linker_tool"),
        feature(name = "runtime_library_search_directories"),
        _flags(
            "import_library",
            DYNAMIC_LIBRARY_LINK_ACTION_NAMES,
            ["-Wl,--out-implib,%{interface_library_output_path}"],
            expand_if_available = "interface_library_output_path",
        ),
        # MinGW aligns the stack to 16 bytes, yet spills AVX registers with aligned moves.
        _flags("unaligned_spills", _COMPILE, ["-Wa,-muse-unaligned-vector-move"]),
        _flags("windows_headers", _COMPILE, ["-D_WIN32_WINNT=0x0A00", "-DWIN32_LEAN_AND_MEAN"]),
        _flags("windows_link", _LINK, ["-static", "-Wl,--no-insert-timestamp"]),
    ]

_WINDOWS_NAMES = [
    artifact_name_pattern(category_name = "executable", prefix = "", extension = ".exe"),
    artifact_name_pattern(category_name = "dynamic_library", prefix = "", extension = ".dll"),
    artifact_name_pattern(category_name = "interface_library", prefix = "", extension = ".if.lib"),
]

def _gcc_config(ctx):
    windows = ctx.attr.target.startswith("windows")
    programs = {name: name for name in ["ar", "cpp", "gcov", "ld", "nm", "objcopy", "objdump", "strip"]} | {"gcc": "g++"}
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = ctx.attr.triple,
        target_system_name = ctx.attr.triple,
        target_cpu = ctx.attr.target,
        target_libc = "ucrt" if windows else "glibc",
        compiler = "mingw-gcc" if windows else "gcc",
        features = _common_features() + (_windows_features() if windows else _linux_features()),
        artifact_name_patterns = _WINDOWS_NAMES if windows else [],
        tool_paths = [tool_path(name = role, path = "bin/%s-%s" % (ctx.attr.triple, name)) for role, name in programs.items()],
    )

gcc_config = rule(
    implementation = _gcc_config,
    attrs = {
        "target": attr.string(mandatory = True),
        "triple": attr.string(mandatory = True),
    },
    provides = [CcToolchainConfigInfo],
)
