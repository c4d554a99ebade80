"""What glibc, Windows and Python's import refuse in a file that finds all that it needs."""

import subprocess

import pytest
from making import (
    ARM,
    BESIDE,
    CALLER,
    WINDOWS,
    X86,
    Draft,
    holding,
    library,
    loader_error,
    module,
    program,
    tool,
)

LIBRARY = "demo/libdemo.so"
STACK_HEADER = bytes.fromhex("51e57464")
SUFFIX = ".cpython-311-x86_64-linux-gnu.so"


@pytest.mark.parametrize("platform", [X86, ARM])
def test_an_executable_stack(verify, tmp_path, platform):
    draft = holding(tmp_path, "int x;", "-Wl,-z,execstack", platform=platform)
    assert "asks for an executable stack" in verify(draft, faults=["loader"])["text"]
    # With no word on the stack, x86 gets an executable one.
    draft.files[LIBRARY] = draft.files[LIBRARY].replace(STACK_HEADER, bytes(4), 1)
    verify(draft, faults=["loader"] if platform == X86 else [])


def test_a_program_may_start_with_an_executable_stack(verify, tmp_path):
    files = {
        "demo/libh.so": library(
            tmp_path, "libh.so", "int answer() { return 0; }", "-Wl,-z,execstack"
        )
    }
    source = CALLER + "int main() { return twice(); }"
    files["demo/tool"] = program(
        tmp_path, "tool", "libh.so", BESIDE, "-Wl,-z,execstack", source=source
    )
    verify(Draft.new(files, X86))


@pytest.mark.parametrize(
    ("source", "flag", "problem", "error"),
    [
        ("int x;", "-Wl,-z,nodlopen", "without -z nodlopen", "cannot be dlopen"),
        (
            "__thread char a[8192]; char* f() { return a; }",
            "-ftls-model=initial-exec",
            "8192 bytes of static thread-local storage",
            "static TLS block",
        ),
        ("__thread char a[64]; char* f() { return a; }", "-ftls-model=initial-exec", "", ""),
        ("__thread char a[8192]; char* f() { return a; }", "-O2", "", ""),
    ],
)
def test_what_dlopen_refuses(verify, tmp_path, source, flag, problem, error):
    draft = holding(tmp_path, source, flag)
    assert problem in verify(draft, faults=["loader"] if problem else [])["text"]
    said = loader_error(draft, LIBRARY, tmp_path)
    assert error in said if error else not said


@pytest.mark.parametrize(
    ("offset", "value", "check", "problem"),
    [
        (6, 2, "loader", "an unknown version"),
        (7, 9, "loader", "its OS ABI is 9"),
        (8, 1, "loader", "its OS ABI is 0, version 1"),
        (0x36, 64, "binary", "its program headers have the wrong size"),
    ],
)
def test_a_header_that_glibc_refuses(verify, tmp_path, offset, value, check, problem):
    draft = holding(tmp_path)
    data = draft.files[LIBRARY] = bytearray(draft.files[LIBRARY])
    data[offset] = value
    assert problem in verify(draft, faults=[check])["text"]
    assert loader_error(draft, LIBRARY, tmp_path)


def test_the_right_machine_with_32_bit_pointers(verify, tmp_path):
    draft = holding(tmp_path, "int x;", "-mx32", "-nostdlib")
    assert "32-bit EM_X86_64" in verify(draft, faults=["machine"])["text"]


@pytest.mark.parametrize(
    ("platform", "size", "loads"), [(X86, 4096, True), (X86, 256, False), (ARM, 4096, False)]
)
def test_segments_that_are_not_aligned_for_the_pages(verify, tmp_path, platform, size, loads):
    flag = f"-Wl,-z,max-page-size={size},-z,common-page-size={size}"
    verify(
        holding(tmp_path, "int x = 1;", flag, platform=platform), faults=[] if loads else ["loader"]
    )


def test_packed_relocations_before_glibc_has_them(verify, tmp_path):
    linked = "static int x; int* p = &x;", "-nostdlib", "-Wl,-z,pack-relative-relocs"
    assert "packed relocations" in verify(holding(tmp_path, *linked), faults=["loader"])["text"]
    verify(holding(tmp_path, *linked, tag="manylinux_2_39_x86_64"))


def test_a_library_that_demands_a_newer_cpu(verify, tmp_path):
    draft = holding(tmp_path, "void f() {}", "-Wl,-z,x86-64-v3")
    assert "x86-64-v3" in verify(draft, faults=["loader"])["text"]
    draft.files["demo/libdemo_baseline.so"] = library(tmp_path, "libx.so", "void f() {}")
    verify(draft, untidy=["loader"])


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_a_program_in_place_of_a_library(verify, tmp_path, flag):
    draft = Draft.new({LIBRARY: program(tmp_path, "tool", "-fPIE", flag)}, X86)
    assert "is a program" in verify(draft, faults=["loader"])["text"]
    assert "executable" in loader_error(draft, LIBRARY, tmp_path)


def test_what_is_no_library_in_place_of_a_module(verify, tmp_path):
    command = [tool("compiler", X86), "-xc", "-c", "-", "-o", tmp_path / "x.o"]
    subprocess.run(command, input=b"int x;", check=True)
    for data in ((tmp_path / "x.o").read_bytes(), b"", b"../lib/_c.so"):
        files = {f"demo/_c{SUFFIX}": data, "demo/libx.so": library(tmp_path, "libx.so")}
        verify(Draft.new(files, X86, python="cp311-cp311"), faults=["binary"])


def test_a_dll_that_windows_refuses(verify, tmp_path):
    draft = holding(tmp_path, platform=WINDOWS)
    data = draft.files["demo/demo.dll"] = bytearray(draft.files["demo/demo.dll"])
    data[int.from_bytes(data[0x3C:0x40], "little") + 22] &= ~2  # IMAGE_FILE_EXECUTABLE_IMAGE
    assert "linking it failed" in verify(draft, faults=["loader"])["text"]


def test_a_command_that_cannot_start(verify, tmp_path):
    path = "demo-1.0.data/scripts/tool"
    draft = Draft.new({path: program(tmp_path, "tool")}, X86)
    assert "without an execute bit" in verify(draft, faults=["loader"])["text"]
    draft.executables.add(path)
    verify(draft)
    draft.files[path] = program(
        tmp_path, "tool", "-Wl,-dynamic-linker,/opt/lib/ld-linux-x86-64.so.2"
    )
    assert "starts through /opt/lib/" in verify(draft, faults=["loader"])["text"]


@pytest.mark.parametrize(
    ("platform", "python", "suffix", "problem"),
    [
        (X86, "cp311-cp311", SUFFIX, ""),
        (X86, "cp311-cp311", ".abi3.so", ""),
        (X86, "cp312-cp312", SUFFIX, "is built for cp311, but the tag is cp312"),
        (X86, "cp311-abi3", SUFFIX, "the tag is abi3, which admits Python 3.12"),
        (X86, "py3-none", SUFFIX, "is built for cp311, but the tag is none"),
        (X86, "cp313-cp313t", ".abi3.so", "Python 3.13t on manylinux_2_28_x86_64 does not look"),
        (X86, "cp311-cp311", SUFFIX.replace("gnu", "musl"), "does not look for"),
        (X86, "cp311-cp311", ".pyd", "does not look for"),
        (ARM, "cp311-cp311", SUFFIX, "does not look for"),
        (ARM, "cp311-cp311", SUFFIX.replace("x86_64", "aarch64"), ""),
        (WINDOWS, "cp311-cp311", ".cp311-win_amd64.pyd", ""),
        (WINDOWS, "cp311-cp311", ".cp311-win32.pyd", "does not look for"),
        (WINDOWS, "cp311-abi3", ".abi3.pyd", "does not look for"),
        (WINDOWS, "cp311-cp311", ".so", "does not look for"),
    ],
)
def test_the_suffix_of_a_module(verify, tmp_path, platform, python, suffix, problem):
    files = {f"demo/_c{suffix}": module(tmp_path, platform=platform)}
    report = verify(Draft.new(files, platform, python=python), faults=["python"] if problem else [])
    assert problem in report["text"]


@pytest.mark.parametrize(
    ("name", "starts_as", "code", "fails"),
    [
        (f"_c{SUFFIX}", "other", b"", True),
        (f"_c{SUFFIX}", None, b"", True),
        ("_c.so", "other", b"", True),
        ("_c.so", None, b"from ._c import f", True),
        (f"_c{SUFFIX}", None, b"from . import _c; ctypes.CDLL(path)", True),
        ("_c.so", None, b"", False),
        (f"_c{SUFFIX}", None, b"torch.ops.load_library(path)", False),
        (f"part/__init__{SUFFIX}", "part", b"from . import part", False),
    ],
)
def test_the_function_that_starts_a_module(verify, tmp_path, name, starts_as, code, fails):
    data = module(tmp_path, starts_as) if starts_as else library(tmp_path, "libx.so")
    draft = Draft.new({f"demo/{name}": data, "demo/__init__.py": code}, X86, python="cp311-cp311")
    text = verify(draft, faults=["python"] if fails else [])["text"]
    assert not fails or "cannot be imported without PyInit__c" in text


@pytest.mark.parametrize(
    ("code", "fails"),
    [
        ("from . import _c, util", True),
        ("from ._c import f", True),
        ("import demo._c.ops", True),
        ("from .util import f\nfrom . import util, f", False),
        ("from .util import *\nfrom . import _c", False),
        ("try:\n from . import _c\nexcept ImportError:\n pass", False),
        ("__path__.append(elsewhere)\nfrom ._c import f", False),
    ],
)
def test_a_module_that_was_left_out(verify, code, fails):
    draft = Draft.new({"demo/__init__.py": code.encode(), "demo/util.py": b""})
    text = verify(draft, faults=["python"] if fails else [])["text"]
    assert text == "demo/__init__.py: imports demo._c, which is not in the wheel" * fails
