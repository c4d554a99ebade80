"""The two kinds of Python test, and the wheels that they take."""

load("@host_cpu//:cpu.bzl", "ISAS")
load("//matrix:defs.bzl", "matrix_wheel")
load("//platforms:python.bzl", "python_test")
load("//platforms:targets.bzl", "HOST", "TARGETS", "python_tag")
load("//tools:versions.bzl", "HOST_PYTHON")
load(":configured.bzl", "for_platform")

ON_HOST = TARGETS[HOST].constraints

X86_ISAS = ["baseline", "avx2", "avx2_vnni", "avx512", "avx512_vnni", "avx512_bf16", "amx"]

def needs_isa(isa):
    """For target_compatible_with: skips a test on a machine that lacks the instruction set."""
    return [] if isa in ISAS else ["@platforms//:incompatible"]

def only(expression):
    """For args: runs the cases that pytest's -k selects."""
    return ["-k", "'%s'" % expression]

def pytest_test(name, srcs, args = [], data = [], deps = [], target_compatible_with = [], **kwargs):
    """Runs the test_*.py among `srcs` on the host's Python. `args` are options for pytest."""
    python_test(
        name = name,
        srcs = srcs,
        main = Label(":pytest_main.py"),
        args = args + ["$(rootpath %s)" % src for src in srcs if "test_" in src],
        data = data,
        deps = deps + ["@pytest//:packages"],
        target_compatible_with = ON_HOST + target_compatible_with,
        **kwargs
    )

def wheel_for(name, wheel, platform):
    """Names a wheel of one platform, whatever the command line's is."""
    if platform == HOST:
        native.alias(name = name, actual = wheel)
    else:
        for_platform(name = name, platform = "//platforms:" + platform, target = wheel)

def wheel_with_extra_files(name, wheel, define_wheel, files):
    """A wheel of the plan once more, with files that it should not have."""
    arguments = define_wheel(wheel, [wheel], target_compatible_with = TARGETS[wheel.platform].constraints)
    arguments.pop("only_if", None)
    matrix_wheel(name = name, wheel = wheel, **(arguments | {"files": arguments["files"] | files}))

# By name: the wheel's platform, run_suites.py's options, and the files that those need.
_MACHINES = {
    "native": (HOST, [], []),
    "qemu_cortex_a72": (
        "linux_aarch64",
        ["--qemu", "$(rootpath @qemu_aarch64//:program)", "cortex-a72", "--sysroot", "$(rootpaths @gcc_linux_aarch64//:sysroot)"],
        ["@gcc_linux_aarch64//:sysroot", "@qemu_aarch64//:libraries", "@qemu_aarch64//:program"],
    ),
    # Haswell has AVX2 and nothing later.
    "qemu_haswell": (HOST, ["--qemu", "$(rootpath @qemu_x86_64//:program)", "Haswell"], ["@qemu_x86_64//:program"]),
    # Nehalem has no AVX, and is the oldest CPU that numpy 2.4 runs on.
    "qemu_without_avx": (HOST, ["--qemu", "$(rootpath @qemu_x86_64//:program)", "Nehalem"], ["@qemu_x86_64//:program"]),
    "wine": ("windows_x86_64", ["--wine", "$(rootpath @host_wine//:program)"], ["@host_wine//:program"]),
}

def _if_sanitized(pattern):
    """A list that has the pattern, filled with the sanitizer's libraries, if there is a sanitizer."""
    chosen = {Label(name): [part.format("@gcc_%s//:%s" % (HOST, name)) for part in pattern] for name in ("asan", "tsan")}
    return select(chosen | {"//conditions:default": []})

def installed_wheel_test(name, wheel, suites, python = HOST_PYTHON, machine = "native", also = [], data = [], args = [], deps = [], target_compatible_with = [], **kwargs):
    """Installs a wheel and numpy, and runs pytest on them.

    Args:
      name: the test's name.
      wheel: a target of //wheels, without the platform that ends its name.
      suites: test files, or groups of them.
      python: the version to run.
      machine: native, or one of the emulators above.
      also: more wheels, named as `wheel` is, to install without their requirements.
      data: what the suites read.
      args: more options for run_suites.py, or for pytest.
      deps: Python packages that the suites may import. Without any they see just numpy and pytest.
      target_compatible_with: constraints besides the host's.
      **kwargs: for python_test.
    """
    platform, machine_args, machine_files = _MACHINES[machine]

    # A folder with the wheel under its installable name.
    wheel_for(name + "_wheel", "//wheels:%s_%s.dist" % (wheel, platform), platform)
    cpython = "@cpython//:%s_%s" % (python_tag(python), platform)
    inputs = {"numpy": cpython + "_numpy", "python": cpython + "_interpreter", "wheel": name + "_wheel"}
    others = ["%s_%s" % (name, other) for other in also]
    for target, other in zip(others, also):
        wheel_for(target, "//wheels:%s_%s.dist" % (other, platform), platform)
    python_test(
        name = name,
        srcs = [Label(":pytest_main.py")],
        main = Label(":run_suites.py"),
        args = ["--%s=$(rootpath %s)" % item for item in inputs.items()] + machine_args + args +
               ["--also=$(rootpath %s)" % other for other in others] +
               (["--no-deps", "--share-imports"] if deps else []) +
               _if_sanitized(["--preload", "$(rootpaths {})"]) +
               ["--suites"] + ["$(rootpaths %s)" % suite for suite in suites],
        data = inputs.values() + others + machine_files + suites + data + [cpython + "_files"] + _if_sanitized(["{}"]),
        deps = deps + ["//matrix:wine", "@pytest//:packages", "@wheel_tools//:packages"],
        target_compatible_with = ON_HOST + target_compatible_with,
        **kwargs
    )
