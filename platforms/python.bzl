"""Python programs and tests that run on the pinned interpreter.

py_binary would take its interpreter from the root module's toolchains, which are not ours to change.
"""

load("@bazel_skylib//lib:shell.bzl", "shell")
load("@rules_python//python:py_info.bzl", "PyInfo")
load("//tools:versions.bzl", "HOST_PYTHON")
load(":targets.bzl", "HOST", "python_tag")

_LAUNCHER = """#!/bin/sh
set -eu
RUNFILES_DIR=$(cd "${{TEST_SRCDIR:-$0.runfiles}}" && pwd)
PYTHONPATH={search_path}
export RUNFILES_DIR PYTHONPATH PYTHONDONTWRITEBYTECODE=1 PYTHONNOUSERSITE=1 PYTHONSAFEPATH=1
exec {python} {main} "$@"
"""

def _in_runfiles(path):
    return '"$RUNFILES_DIR"/' + shell.quote(path)

def _place_of(ctx, file):
    path = file.short_path
    return _in_runfiles(path.removeprefix("../") if path.startswith("../") else "%s/%s" % (ctx.workspace_name, path))

def _python_program(ctx):
    libraries = [target[PyInfo] for target in ctx.attr.deps]
    folders = [ctx.workspace_name] + depset(transitive = [library.imports for library in libraries]).to_list()
    launcher = ctx.actions.declare_file(ctx.label.name)
    script = _LAUNCHER.format(
        main = _place_of(ctx, ctx.file.main),
        python = _place_of(ctx, ctx.file._python),
        search_path = ":".join([_in_runfiles(folder) for folder in folders]),
    )
    ctx.actions.write(launcher, script, is_executable = True)
    runfiles = ctx.runfiles(
        [ctx.file.main, ctx.file._python] + ctx.files.srcs,
        depset(transitive = [each.transitive_sources for each in libraries] + [each.files for each in ctx.attr.data + [ctx.attr._installation]]),
    ).merge_all([target[DefaultInfo].default_runfiles for target in ctx.attr.data + ctx.attr.deps])
    return [
        DefaultInfo(executable = launcher, runfiles = runfiles),
        RunEnvironmentInfo({name: ctx.expand_location(value, ctx.attr.data) for name, value in ctx.attr.env.items()}),
    ]

_CPYTHON = "@cpython//:%s_%s" % (python_tag(HOST_PYTHON), HOST)

_ATTRS = {
    "data": attr.label_list(allow_files = True),
    "deps": attr.label_list(providers = [PyInfo]),
    "env": attr.string_dict(doc = "For `bazel run` and `bazel test`. It may name `data` with $(rootpath)."),
    "main": attr.label(allow_single_file = [".py"], mandatory = True),
    "srcs": attr.label_list(allow_files = [".py"]),
    "_installation": attr.label(default = _CPYTHON + "_files"),
    "_python": attr.label(allow_single_file = True, default = _CPYTHON + "_interpreter"),
}

python_binary = rule(implementation = _python_program, attrs = _ATTRS, executable = True)
python_test = rule(implementation = _python_program, attrs = _ATTRS, test = True)
