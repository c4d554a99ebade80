"""Modules whose objects are compiled with Python 3.10's headers, and which are linked for 3.14."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

COMPILER, NVCC, NEW_PYTHON = (
    str(Path(os.environ[name]).resolve()) for name in ("COMPILER", "NVCC", "NEW_PYTHON")
)
OLD, NEW = (
    next(os.path.dirname(path) for path in os.environ[name].split() if path.endswith("/Python.h"))
    for name in ("OLD_HEADERS", "NEW_HEADERS")
)
TORCH = str(Path(importlib.util.find_spec("torch").origin).with_name("include"))
ASK = """import ctypes, sys
print(ctypes.PyDLL(sys.argv[1]).answer(ctypes.py_object("ABC")))
"""


def answering(expression, before=""):
    return (
        f'#include <Python.h>\n{before}\nextern "C" int answer(void* s) {{ return {expression}; }}'
    )


def act(script, job, folder):
    (path := folder / "job.json").write_text(json.dumps(job))
    environment = os.environ | {"PYTHONPATH": "matrix/actions"}
    subprocess.run([sys.executable, f"matrix/actions/{script}", path], env=environment, check=True)


@pytest.fixture
def build(tmp_path):
    """Returns which sources were shared, and leaves the module in a.so."""
    libraries = [TORCH, str(tmp_path / "library")]
    (tmp_path / "library").mkdir()

    def compile_(name, text, share):
        (source := tmp_path / name).write_text(text)
        if name.endswith(".cu"):
            command = [NVCC, "-ccbin", COMPILER, "-target-dir", "x86_64-linux", "-Xcompiler=-fPIC"]
            command += [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (80, 90)]
        else:
            language = "-xc" if name.endswith(".c") else "-std=c++20"
            command = [COMPILER, "-fPIC", "-fno-canonical-system-headers", language]
        command += [*(word for folder in libraries for word in ("-isystem", folder)), "-c"]
        out, verdict = f"{source}.o", f"{source}.json"
        job = {"compiler": COMPILER, "libraries": libraries, "pythons": [OLD, NEW], "share": share}
        job |= {"command": [*command, str(source)], "out": out, "verdict": verdict}
        act("compile_extension.py", job, tmp_path)
        again = [*command, "-isystem", NEW, str(source)]
        return {"compile_again": again, "file": out, "verdict": verdict}

    def build(sources, share=True):
        objects = [compile_(name, text, share) for name, text in sources.items()]
        job = {"compiler": COMPILER, "flags": [], "module": "a", "needed": [], "objects": objects}
        act("link_extension.py", job | {"out": f"{tmp_path}/a.so"}, tmp_path)
        return [n for index, n in enumerate(sources) if not (tmp_path / f"a.so.{index}.o").exists()]

    return build


def run(folder, code=ASK):
    return int(subprocess.check_output([NEW_PYTHON, "-I", "-c", code, folder / "a.so"]))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("macro.c", answering("((char*)PyUnicode_DATA(s))[0]").replace('extern "C"', ""), 65),
        ("macro.cc", answering("((char*)PyUnicode_DATA(s))[0]"), 65),
        ("layout.cc", answering("sizeof(PyASCIIObject)"), 40),
        ("enum.cc", answering("PYMEM_ALLOCATOR_PYMALLOC_DEBUG + PY_MINOR_VERSION"), 20),
        ("pasted.cc", answering("PASTE(PY_, MINOR_VERSION)", "#define PASTE(a, b) a##b"), 14),
        (
            "pasted_test.cc",
            answering(
                "N",
                "#define P(a) a##_MINOR_VERSION\n"
                "#if P(PY) > 10\n#define N 1\n#else\n#define N 0\n#endif",
            ),
            1,
        ),
        (
            "new_macro.cc",
            answering("N", "#ifdef Py_mod_gil\n#define N 1\n#else\n#define N 0\n#endif"),
            1,
        ),
        (
            "new_header.cc",
            answering("N", "const int N = 0\n#if __has_include(<pytypedefs.h>)\n+ 1\n#endif\n;"),
            1,
        ),
        (
            "asks.cc",
            answering(
                "Size<PyASCIIObject>()",
                "template <class T> int Size() {"
                " if constexpr (requires { sizeof(T); }) return sizeof(T); else return 0; }",
            ),
            40,
        ),
    ],
    ids=lambda value: value if str(value).endswith(("c", "cc")) else "",
)
def test_what_depends_on_python_is_right_in_the_newer_one(build, tmp_path, name, text, expected):
    assert build({name: text}) == []
    assert run(tmp_path) == expected


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("#include <Python.h>\ninline int Ask() { return sizeof(PyASCIIObject); }", 40),
        ("inline int Ask() {\n#if PY_MINOR_VERSION > 10\nreturn 1;\n#endif\nreturn 0; }", 1),
    ],
)
def test_python_is_seen_behind_a_librarys_header(build, tmp_path, header, expected):
    (tmp_path / "library/ask.h").write_text(header)
    assert build({"a.cc": answering("Ask()", "#include <ask.h>")}) == []
    assert run(tmp_path) == expected


def test_a_source_that_only_includes_python_is_shared(build, tmp_path):
    headers = "#include <pybind11/pybind11.h>\n#include <torch/csrc/Layout.h>"
    sources = {
        "torch.cc": answering('int(c10::kSparse) + strlen("PyTorch")', headers),
        "plain.c": "int plain;",
    }
    assert build(sources) == list(sources)
    assert run(tmp_path) == 8


def test_sharing_can_be_turned_off(build):
    assert build({"plain.c": "int plain;"}, share=False) == []


def test_each_gpus_code_is_looked_at(build):
    kernel = "#include <Python.h>\n__global__ void %s(int* x) {\n#if %s\n*x = 1;\n#endif\n}"
    sources = {
        "plain.cu": kernel % ("Plain", "__CUDA_ARCH__ >= 900"),
        "asks.cu": kernel % ("Asks", "__CUDA_ARCH__ >= 900 && PY_MINOR_VERSION > 10"),
    }
    assert build(sources) == ["plain.cu"]


def test_static_constructors_run_in_the_order_of_the_sources(build, tmp_path):
    appends = "extern int order; static int at_load = order = order * 10 + %s;"
    sources = {
        "first.cc": "int order;" + appends % 1,
        "second.cc": answering("order", appends % "2 + 0 * PY_MINOR_VERSION"),
        "third.cc": appends % 3,
    }
    assert build(sources) == ["first.cc", "third.cc"]
    assert run(tmp_path) == 123
