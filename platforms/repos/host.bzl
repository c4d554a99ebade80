"""What comes from the machine itself: two emulators, a browser, its instruction sets and its GPU.

What the machine lacks is an incompatible target, so Bazel reports each test that needs it as SKIPPED.
"""

load(":fetch.bzl", "fetch")

_PROGRAM = """filegroup(
    name = "program",
    srcs = [{name}],
    target_compatible_with = {constraints},
    visibility = ["//visibility:public"],
)
"""

_INCOMPATIBLE = ["@platforms//:incompatible"]

def _declare_program(ctx, name, packages):
    is_present = ctx.path(name).exists
    if not is_present:
        ctx.file(name, executable = False)

        # buildifier: disable=print
        print("%s is not installed, so the tests that need it are skipped. On Debian: apt-get install %s" % (name, packages))
    ctx.file("BUILD.bazel", _PROGRAM.format(name = repr(name), constraints = [] if is_present else _INCOMPATIBLE))

def _link_from_path(ctx, name):
    # Watching the places where it would be makes Bazel notice when it is installed or removed.
    for folder in ctx.getenv("PATH", "").split(":"):
        if folder.startswith("/"):
            ctx.watch("%s/%s" % (folder, name))
    program = ctx.which(name)
    if program:
        ctx.symlink(program, name)

def _qemu_x86_64_repository(ctx):
    fetch(ctx, "qemu_x86_64")
    if not ctx.path("qemu-x86_64").exists:
        _link_from_path(ctx, "qemu-x86_64")
    _declare_program(ctx, "qemu-x86_64", "qemu-user")

qemu_x86_64_repository = repository_rule(
    doc = "The x86-64 QEMU of apt's sources, or else of PATH.",
    implementation = _qemu_x86_64_repository,
)

def _host_program_repository(ctx):
    _link_from_path(ctx, ctx.attr.program)
    _declare_program(ctx, ctx.attr.program, ctx.attr.packages)

host_program_repository = repository_rule(
    doc = "A program that cannot run from a private folder.",
    implementation = _host_program_repository,
    attrs = {"packages": attr.string(doc = "Debian's."), "program": attr.string()},
)

def _gpu_repository(ctx):
    device = ctx.path("/dev/nvidiactl")
    ctx.watch(device)
    ctx.file("BUILD.bazel")
    ctx.file("gpu.bzl", "NEEDS_GPU = %r\n" % ([] if device.exists else _INCOMPATIBLE))

gpu_repository = repository_rule(
    doc = "Defines NEEDS_GPU, for target_compatible_with.",
    implementation = _gpu_repository,
)

# What each instruction set needs beyond the one before it, as Linux names the features.
_CPU_FLAGS = {
    "baseline": [],
    "avx2": ["abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"],
    "avx2_vnni": ["avx_vnni"],  # The later ones do without it.
    "avx512": ["avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"],
    "avx512_vnni": ["avx512_vnni"],
    "avx512_bf16": ["avx512_bf16"],
    "amx": ["amx_bf16", "amx_int8", "amx_tile"],
}  # buildifier: disable=unsorted-dict-items

def _cpu_repository(ctx):
    cap = ctx.getenv("PTERUN_ISA", "")
    if cap and cap not in _CPU_FLAGS:
        fail("PTERUN_ISA is %r, but the tests take one of %s" % (cap, _CPU_FLAGS.keys()))

    # Not watched: the file also holds the clock speed.
    lines = ctx.read("/proc/cpuinfo", watch = "no").splitlines()
    flags = [line for line in lines if line.startswith("flags")][0].split(" ")
    isas = []
    for isa, needed in _CPU_FLAGS.items():
        if all([flag in flags for flag in needed]):
            isas.append(isa)
        elif isa != "avx2_vnni":
            break
        if isa == cap:
            break
    ctx.file("BUILD.bazel")
    ctx.file("cpu.bzl", "ISAS = %r\nCAP = %r\n" % (isas, cap))

cpu_repository = repository_rule(
    doc = """Defines ISAS, the instruction sets that the machine runs, with the best one last.

    PTERUN_ISA leaves out those above it, and is passed on as CAP.""",
    implementation = _cpu_repository,
    # Each new Bazel server asks again, since an output folder may have come from another machine.
    local = True,
)
