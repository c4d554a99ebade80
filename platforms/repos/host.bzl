"""What comes from the machine itself: two emulators, a browser, and whether it has a GPU."""

load(":fetch.bzl", "fetch")

def _program_build_file(ctx, name):
    ctx.file("BUILD.bazel", """filegroup(
    name = "program",
    srcs = glob([%r]),
    visibility = ["//visibility:public"],
)
""" % name)

def _qemu_x86_64_repository(ctx):
    fetch(ctx, "qemu_x86_64")
    if not ctx.path("qemu-x86_64").exists:
        fail("Found no x86-64 QEMU through apt or on PATH. Install your distribution's qemu-user package.")
    _program_build_file(ctx, "qemu-x86_64")

qemu_x86_64_repository = repository_rule(implementation = _qemu_x86_64_repository)

def _host_program_repository(ctx):
    name = ctx.attr.program

    # Watching the places where it would be makes installing it rerun the tests that skipped.
    for folder in ctx.getenv("PATH", "").split(":"):
        if folder.startswith("/"):
            ctx.watch("%s/%s" % (folder, name))
    program = ctx.which(name)
    if program:
        ctx.symlink(program, name)
    else:
        ctx.file(name, executable = False)

        # buildifier: disable=print
        print("%s is not installed, so the tests that need it will skip. On Debian: apt-get install %s" % (name, ctx.attr.packages))
    _program_build_file(ctx, name)

host_program_repository = repository_rule(
    doc = "A program that cannot run from a private folder, if it is installed, or else an empty file.",
    implementation = _host_program_repository,
    attrs = {"packages": attr.string(doc = "Debian's."), "program": attr.string()},
)

def _gpu_repository(ctx):
    device = ctx.path("/dev/nvidiactl")
    ctx.watch(device)
    ctx.file("BUILD.bazel")
    ctx.file("gpu.bzl", "NEEDS_GPU = %r\n" % ([] if device.exists else ["@platforms//:incompatible"]))

gpu_repository = repository_rule(
    doc = "Defines NEEDS_GPU, for target_compatible_with.",
    implementation = _gpu_repository,
)
