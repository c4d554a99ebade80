"""Which objects the link of a second Python compiles again."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

COMPILER = str(Path(os.environ["COMPILER"]).resolve())
CALLS_PYTHON = 'extern "C" void Py_IncRef(void*); static void Keep() { Py_IncRef(0); }'


@pytest.mark.parametrize(
    ("header", "share_objects", "is_shared"),
    [
        ("", True, True),
        ("struct _object; inline int Unused(_object*) { return 0; }", True, True),
        (CALLS_PYTHON + "[[gnu::used]] static auto unreached = Keep;", True, True),
        (CALLS_PYTHON + "static int at_load = (Keep(), 0);", True, False),
        ("", False, False),
        ("struct _object; int Size(_object*) { return 8; }", True, False),
        ('extern "C" void Py_IncRef(void*); void Keep() { Py_IncRef(0); }', True, False),
        ("namespace pybind11 { struct handle {}; } void Take(pybind11::handle) {}", True, False),
        ("#if PY_VERSION_HEX > 1\n#endif", True, False),
    ],
)
def test_only_objects_that_use_python_are_compiled_again(
    tmp_path, header, share_objects, is_shared
):
    (tmp_path / "own header.h").write_text(header)
    (source := tmp_path / "a.cc").write_text('#include "own header.h"\nint compilation = NUMBER;')
    command = [
        COMPILER,
        "-O2",
        "-fPIC",
        "-ffunction-sections",
        "-fdata-sections",
        "-c",
        str(source),
    ]
    subprocess.run([*command, "-DNUMBER=1", "-MMD"], cwd=tmp_path, check=True)
    files = {"file": f"{tmp_path}/a.o", "depfile": f"{tmp_path}/a.d"}
    job = {
        "compiler": COMPILER,
        "flags": [],
        "needed": [],
        "objects": [files | {"compile_again": [*command, "-DNUMBER=2"]}],
        "out": f"{tmp_path}/a.so",
        "share_objects": share_objects,
        "source_root": str(tmp_path),
    }
    (tmp_path / "job").write_text(json.dumps(job))
    subprocess.run(
        [sys.executable, "matrix/actions/link_extension.py", tmp_path / "job"], check=True
    )
    assert ctypes.c_int.in_dll(ctypes.CDLL(job["out"]), "compilation").value == (
        1 if is_shared else 2
    )
