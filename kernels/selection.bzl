"""Finds the operators that some models need."""

load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//platforms:targets.bzl", "HOST")

_HOST = str(Label("//platforms:" + HOST))

def _operator_selection(ctx):
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    ctx.actions.run(
        executable = ctx.executable._tool,
        arguments = [ctx.actions.args().add(header).add_all(ctx.files.models)],
        inputs = ctx.files.models,
        outputs = [header],
        mnemonic = "ListOperators",
    )
    context = cc_common.create_compilation_context(
        headers = depset([header]),
        defines = depset(['PTERUN_SELECTION="%s"' % header.path]),
    )
    return [DefaultInfo(files = depset([header])), CcInfo(compilation_context = context)]

operator_selection = rule(
    doc = "An operator family that depends on this declares only those operators; see core/operator.h.",
    implementation = _operator_selection,
    attrs = {
        "models": attr.label_list(allow_files = [".ptd", ".pte"]),
        # The tool holds all the kernels. Built as a tool, it would compile them a second time.
        "_tool": attr.label(default = "//tools/list_operators", executable = True, cfg = transition(
            implementation = lambda _settings, _attr: {"//command_line_option:platforms": [_HOST]},
            inputs = [],
            outputs = ["//command_line_option:platforms"],
        )),
    },
)
