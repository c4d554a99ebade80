"""precompiled_header(): standard headers, parsed once for all the sources that are compiled alike."""

load("@rules_cc//cc:action_names.bzl", "ACTION_NAMES")
load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain", "use_cc_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")

def _precompiled_header(ctx):
    header, precompiled = ctx.outputs.header, ctx.outputs.precompiled
    ctx.actions.write(header, "".join(["#include <%s>\n" % name for name in ctx.attr.includes]))

    toolchain = find_cc_toolchain(ctx)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    action = {"action_name": ACTION_NAMES.cpp_compile, "feature_configuration": features}
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        source_file = header.path,
        output_file = precompiled.path,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts + ["-xc++-header"],
        use_pic = toolchain.needs_pic_for_dynamic_libraries(feature_configuration = features),
    )
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(**action),
        arguments = cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        # As in Bazel's own compile actions, this keeps the sandbox's path out of debug information.
        env = {"PWD": "/proc/self/cwd"},
        inputs = depset([header], transitive = [toolchain.all_files]),
        outputs = [precompiled],
        mnemonic = "PrecompileHeader",
        progress_message = "Precompiling %{output}",
    )

precompiled_header = rule(
    doc = "Writes NAME.h, and NAME.h.gch, which GCC reads in its place if a source has the same flags.",
    implementation = _precompiled_header,
    attrs = {
        "copts": attr.string_list(),
        "includes": attr.string_list(mandatory = True),
    },
    outputs = {"header": "%{name}.h", "precompiled": "%{name}.h.gch"},
    fragments = ["cpp"],
    toolchains = use_cc_toolchain(),
)
