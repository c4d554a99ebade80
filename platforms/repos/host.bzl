"""What comes from the machine itself: two emulators, and whether it has a GPU."""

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

def _wine_repository(ctx):
    # Watching the places where it would be makes installing Wine rerun the test that skipped.
    for folder in ctx.getenv("PATH", "").split(":"):
        if folder.startswith("/"):
            ctx.watch(folder + "/wine")
    wine = ctx.which("wine")
    if wine:
        ctx.symlink(wine, "wine")
    else:
        ctx.file("wine", executable = False)

        # buildifier: disable=print
        print("Wine is not installed, so the Windows wheel's test will skip. On Debian: apt-get install wine wine64")
    _program_build_file(ctx, "wine")

wine_repository = repository_rule(
    doc = "Wine if it is installed, or else an empty file. It cannot run from a private folder.",
    implementation = _wine_repository,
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
