"""The two kinds of Python test."""

load("@rules_python//python:defs.bzl", "py_test")
load("//platforms:targets.bzl", "HOST", "TARGETS", "python_tag")
load(":configured.bzl", "for_platform")

ON_HOST = TARGETS[HOST].constraints

def pytest_test(name, srcs, data = [], deps = [], **kwargs):
    """Runs the test_*.py among `srcs` on the host's Python."""
    py_test(
        name = name,
        srcs = srcs + [Label(":pytest_main.py")],
        main = Label(":pytest_main.py"),
        args = ["$(rootpath %s)" % src for src in srcs if "test_" in src],
        data = data,
        deps = deps + ["@pytest//:packages"],
        target_compatible_with = ON_HOST,
        **kwargs
    )

def wheel_for(name, wheel, platform):
    """Names a wheel of one platform, whatever the command line's is."""
    if platform == HOST:
        native.alias(name = name, actual = wheel)
    else:
        for_platform(name = name, platform = "//platforms:" + platform, target = wheel)

def installed_wheel_test(name, suites, python, isas, platform = HOST, env = {}, args = [], data = [], **kwargs):
    """Installs pterun's wheel and runs suites of //tests/suites on it.

    Args:
      name: the test's name.
      suites: file names.
      python: the version to run.
      isas: the instruction sets that the kernels may choose.
      platform: the wheel's.
      env: more environment.
      args: run_suites.py's options for an emulator.
      data: the emulator's files.
      **kwargs: for py_test.
    """
    wheel_for(name + "_wheel", "//wheels:pterun_" + python_tag(python), platform)
    cpython = "@cpython//:%s_%s" % (python_tag(python), platform)
    inputs = {"numpy": cpython + "_numpy", "python": cpython + "_interpreter", "wheel": name + "_wheel"}
    py_test(
        name = name,
        srcs = [Label(":run_suites.py")],
        main = Label(":run_suites.py"),
        args = ["--%s=$(rootpath %s)" % item for item in inputs.items()] + args +
               ["--suites"] + ["tests/suites/" + suite for suite in suites],
        data = inputs.values() + data + [cpython + "_files", "//tests/suites"],
        env = env | {"EXPECTED_ISAS": ",".join(isas)},
        deps = ["@pytest//:packages", "@wheel_tools//:packages"],
        target_compatible_with = ON_HOST,
        **kwargs
    )
