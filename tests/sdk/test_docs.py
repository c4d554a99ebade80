"""The examples in the docs, as they stand there."""

import re
import shutil
import sys
from pathlib import Path

import projects
import pytest
from projects import EXAMPLES, ROOT, run

import pterun


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def promised(code):
    return re.search(r"  (?:#|//) (.*)$", code, re.MULTILINE)[1]


@pytest.fixture
def shell(tmp_path):
    """Runs commands in a folder that has examples/, with the wheel's environment active."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    (tmp_path / "bin").mkdir()
    cc, cxx = projects.compilers()
    for name, program in {"python": sys.executable, "cc": cc, "c++": cxx}.items():
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nexec "{program}" "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    env = projects.environment()
    env["PATH"] = f"{tmp_path}/bin:{Path(pterun.__file__).parents[1]}/bin:{env['PATH']}"
    return lambda script: run("bash", "-e", "-c", script, env=env, cwd=tmp_path).stdout


def test_cpp(shell, tmp_path):
    (tmp_path / "app.cc").write_text(code := block("cpp.md", "cpp"))
    (tmp_path / "CMakeLists.txt").write_text(block("cpp.md", "cmake"))
    assert shell(block("cpp.md", "sh")).splitlines()[-2:] == [promised(code)] * 2
    assert block("cpp.md", "python") in (EXAMPLES / "cpp" / "BUILD.bazel").read_text()


def test_plugins(shell, tmp_path):
    printed = shell("export LDFLAGS=-Wl,--as-needed\n" + block("plugins.md", "sh"))
    assert "output 0: float32 [2, 3]\n 1.5 1.5 1.5 1.5 1.5 1.5\n" in printed
    assert printed.endswith("  example::softshrink.out\n")
    (tmp_path / "example.py").write_text(code := block("plugins.md", "python"))
    assert shell("python example.py").strip() == promised(code)


def test_passes(shell, tmp_path):
    shell(block("passes.md", "sh"))
    (tmp_path / "example.py").write_text(code := block("passes.md", "python"))
    assert shell("python example.py").strip() == "aten::clamp.out"
    assert code.endswith("  # aten::clamp.out\n")


def test_command_line(shell, tmp_path):
    assert "out0: float32[1, 4]" in shell(block("cli.md", "sh"))
    assert {"scores.npz", "trace.json"} <= {path.name for path in tmp_path.iterdir()}
