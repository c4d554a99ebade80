"""Builds and runs C++ projects against an installed wheel."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
SOURCES = Path(__file__).parent


def tool(variable):
    return Path(os.environ[variable]).resolve()


def environment(**changes):
    """No library search path, and CMake, Ninja and pkg-config ahead of the system's programs."""
    inherited = {key: value for key, value in os.environ.items() if key != "LD_LIBRARY_PATH"}
    path = f"{tool('CMAKE').parent}:{os.environ['PATH']}"
    return inherited | {"PATH": path, "CMAKE_GENERATOR": "Ninja"} | changes


def run(*command, check=True, env=None, **options):
    result = subprocess.run(
        list(map(str, command)), env=env or environment(), input="", capture_output=True,
        text=True, timeout=300, **options,
    )  # fmt: skip
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def compilers():
    """The system's C and C++ compilers, or on a machine without any the fetched ones."""
    if shutil.which("cc") and shutil.which("c++"):
        return shutil.which("cc"), shutil.which("c++")
    return with_c_compiler(tool("FETCHED_COMPILER"))


def with_c_compiler(cxx):
    return str(cxx).removesuffix("g++") + "gcc", str(cxx)


def build(source, folder, package, *options, using=None):
    cc, cxx = using or compilers()
    run(
        "cmake", "-S", source, "-B", folder, f"-Dpterun_DIR={package}/lib/cmake/pterun",
        f"-DCMAKE_C_COMPILER={cc}", f"-DCMAKE_CXX_COMPILER={cxx}", *options,
    )  # fmt: skip
    run("cmake", "--build", folder)
    return folder


def save(arrays, folder):
    paths = [folder / f"in{index}.npy" for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return paths


def parse(printed):
    """run_model's output, as pterun's Python API would have returned it."""
    outputs = []
    for kind, shape, text in re.findall(r"output \d+: (\w+)(?: \[(.*)\])?\n(.*)", printed):
        if kind in ("int", "float"):
            outputs.append({"int": int, "float": float}[kind](text))
            continue
        numbers = map(float if kind.startswith("float") else int, text.split())
        outputs.append(np.array(list(numbers), kind).reshape(json.loads(f"[{shape}]")))
    return outputs
