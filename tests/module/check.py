#!/usr/bin/env python3
"""check.py WHEEL [BAZEL_OPTION...]: uses pterun from a repository that `wheelmatrix init` made.

That repository has a C++ and a Python toolchain of its own, from a module beside pterun. It starts
a Bazel of its own, and so cannot be one of Bazel's tests.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

OWN_TOOLS = """
load("@rules_cc//cc/toolchains:cc_toolchain.bzl", "cc_toolchain")
load("@rules_python//python:py_runtime.bzl", "py_runtime")
load("@rules_python//python:py_runtime_pair.bzl", "py_runtime_pair")
load(":config.bzl", "config")

config(name = "config")
filegroup(name = "none")
cc_toolchain(
    name = "cc",
    all_files = "none",
    compiler_files = "none",
    dwp_files = "none",
    linker_files = "none",
    objcopy_files = "none",
    strip_files = "none",
    toolchain_config = "config",
)
toolchain(name = "c", toolchain = "cc", toolchain_type = "@bazel_tools//tools/cpp:toolchain_type")
py_runtime(name = "runtime", interpreter_path = "%s", python_version = "PY3")
py_runtime_pair(name = "py", py3_runtime = "runtime")
TYPE = "@bazel_tools//tools/python:toolchain_type"
toolchain(name = "p", toolchain = "py", toolchain_type = TYPE)
"""
CONFIG = """
load("@rules_cc//cc:cc_toolchain_config_lib.bzl", "tool_path")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")

TOOLS = ["ar", "cpp", "gcc", "ld", "nm", "objdump", "strip"]

def _config(ctx):
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = "own",
        compiler = "own",
        target_system_name = "own",
        target_cpu = "own",
        target_libc = "own",
        tool_paths = [tool_path(name = name, path = "/own/" + name) for name in TOOLS],
    )

config = rule(implementation = _config)
"""
RULES = """
bazel_dep(name = "rules_cc", version = "0.0.11")
bazel_dep(name = "rules_python", version = "0.22.1")
"""
OWN_MODULE = """
bazel_dep(name = "own_tools")
local_path_override(module_name = "own_tools", path = "own_tools")
"""
APP = """
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_python//python:py_binary.bzl", "py_binary")

cc_library(name = "library", srcs = ["a.c"])
py_binary(name = "main", srcs = ["main.py"])
"""
HELLO = """
load("@rules_cc//cc:cc_binary.bzl", "cc_binary")

def define_wheel(wheel, _siblings, **kwargs):
    name = wheel.target + ".so"
    cc_binary(name = name, srcs = ["//wheels/hello:a.c"], linkshared = True, **kwargs)
    return {"files": {name: "hello/libhello.so"}}
"""
SETUP = """from setuptools import Extension, setup
setup(name="%s", version="1", ext_modules=[Extension("speedy", ["a.c"])])
"""
FILES = {
    "own_tools/MODULE.bazel": f'module(name = "own_tools")\n{RULES}register_toolchains("//:all")',
    "own_tools/config.bzl": CONFIG,
    "app/BUILD.bazel": APP,
    "app/a.c": "",
    "app/main.py": "",
    "wheels/hello/BUILD.bazel": 'exports_files(["a.c"])',
    "wheels/hello/a.c": "int hello;",
    "wheels/hello/package.yml": "name: hello\nversion: 1\ncuda: false",
    "wheels/hello/wheel.bzl": HELLO,
    "good/a.c": "void* PyInit_speedy(void) { return 0; }",
    "good/setup.py": SETUP % "good",
    "bad/a.c": "int a = b;",
    "bad/setup.py": SETUP % "bad",
}


def run(*command, cwd, status=0):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == status, f"{command}:\n{result.stdout}{result.stderr}"
    return result.stdout


def check_toolchains(root, python):
    def actions(target):
        return run("./bazelw", "aquery", target, cwd=root)

    made = (root / "MODULE.bazel").read_text().replace(RULES, "")
    # The rules register toolchains too, so they come after the module that should win.
    for manifest in (made + OWN_MODULE + RULES, OWN_MODULE + RULES + made):
        (root / "MODULE.bazel").write_text(manifest)
        assert "/own/gcc" in actions("//app:library")
        assert str(python) in actions("//app:main")
        compiles = actions("mnemonic(CppCompile, deps(//wheels:hello_linux_x86_64))")
        assert "x86_64-conda-linux-gnu-g++" in compiles
        assert "/own/gcc" not in compiles


def check_building(root, wheelmatrix):
    for name in ("good", "bad"):
        assert "with the fast recipe" in run(wheelmatrix, "add", name, cwd=root)
    command = wheelmatrix, "build", "--keep_going", "--python=3.11", "--platform=linux,windows"
    command += "--package=good,bad", "--format=json"
    found = {
        (o["package"], o["platform"]): o for o in json.loads(run(*command, cwd=root, status=1))
    }
    assert {key: outcome["status"] for key, outcome in found.items()} == {
        ("bad", "linux"): "failed",
        ("bad", "windows"): "elsewhere",
        ("good", "linux"): "ok",
        ("good", "windows"): "elsewhere",
    }, found
    failure = found["bad", "linux"]
    assert failure["reason"].startswith("a.c:1:9: error: 'b' undeclared"), failure
    table = run(wheelmatrix, *failure["repeat"].split()[1:], cwd=root, status=1)
    assert failure["reason"] in table
    assert " ok" in run(wheelmatrix, "build", "--package=hello", "--platform=linux", cwd=root)
    assert len(list(root.glob("dist/*.whl"))) == 2


def main(wheel, *bazel_options):
    with tempfile.TemporaryDirectory(prefix="module-") as scratch:
        run(sys.executable, "-m", "venv", "venv", cwd=scratch)
        programs, root = Path(scratch, "venv/bin"), Path(scratch, "repository")
        run(programs / "pip", "install", os.path.abspath(wheel), cwd=scratch)
        run(programs / "wheelmatrix", "plan", cwd=Path(__file__).parents[2] / "examples/farm")
        run(programs / "wheelmatrix", "init", root, cwd=scratch)
        files = FILES | {"own_tools/BUILD.bazel": OWN_TOOLS % (programs / "python")}
        files["wheels/_defaults.yml"] = "min_python: 3.11\ncuda: [12.4]"
        files["user.bazelrc"] = "".join(f"common {option}\n" for option in bazel_options)
        files["MODULE.bazel"] = (root / "MODULE.bazel").read_text() + RULES
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        try:
            check_building(root, programs / "wheelmatrix")
            check_toolchains(root, programs / "python")
        finally:
            run("./bazelw", "clean", "--expunge", cwd=root)
    print("A new repository builds its wheels, and keeps its own toolchains.")


if __name__ == "__main__":
    main(*sys.argv[1:])
