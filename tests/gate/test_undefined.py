"""Symbols that nothing defines. Where it can, this machine's loader confirms the verdict."""

import ctypes
import subprocess
import sys

import pytest
from making import (
    ARM,
    BESIDE,
    CALLER,
    TAGS,
    WINDOWS,
    X86,
    Draft,
    file_name,
    holding,
    library,
    loader_error,
    module,
    program,
)

from wheelmatrix.verify.symbol_table import exports

LIBRARY = "demo/libdemo.so"


def calling(*symbols):
    return "".join(
        f'void to{i}() asm("{name}"); void call{i}() {{ to{i}(); }}'
        for i, name in enumerate(symbols)
    )


@pytest.mark.parametrize("platform", [X86, ARM])
@pytest.mark.parametrize(
    "source",
    [
        "template <class T> void helper(T*); void f(float* x) { helper(x); }",
        "extern int count; int f() { return count; }",
        "struct Base { virtual void f(); }; Base* make() { return new Base; }",
        calling("_ZNSt10filesystem7missingEv") + "int* f() { return new int; }",
    ],
)
def test_a_symbol_that_nothing_defines(verify, tmp_path, platform, source):
    draft = holding(tmp_path, source, platform=platform)
    assert "which nothing that it links defines" in verify(draft, faults=["undefined"])["text"]
    assert platform == ARM or "undefined symbol" in loader_error(draft, LIBRARY, tmp_path)


def test_a_weak_symbol_may_be_missing(verify, tmp_path):
    draft = holding(tmp_path, "[[gnu::weak]] void hook(); void f() { if (hook) hook(); }")
    verify(draft)
    assert not loader_error(draft, LIBRARY, tmp_path)


def test_a_library_without_section_headers(verify, tmp_path):
    for source, faults in {"int x;": [], calling("absent"): ["undefined"]}.items():
        draft = holding(tmp_path, source)
        data = draft.files[LIBRARY] = bytearray(draft.files[LIBRARY])
        data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)
        verify(draft, faults=faults)
        assert bool(faults) == bool(loader_error(draft, LIBRARY, tmp_path))


@pytest.mark.parametrize(
    ("tag", "symbol", "is_there"),
    [
        ("manylinux_2_28", "cos", True),
        ("manylinux_2_28", "getrandom", True),
        ("manylinux2014", "getrandom", False),
        ("manylinux_2_28", "strlcpy", False),
        ("manylinux_2_28", "_Znwm", False),
        ("musllinux_1_2", "strlcpy", True),
        ("musllinux_1_2", "__printf_chk", False),
    ],
)
def test_symbols_of_the_c_library_that_the_linker_did_not_see(
    verify, tmp_path, tag, symbol, is_there
):
    draft = holding(tmp_path, calling(symbol), "-nostdlib", tag=f"{tag}_x86_64")
    verify(draft, faults=[] if is_there else ["undefined"])


@pytest.mark.parametrize(
    ("name", "own", "other"),
    [
        ("libz.so.1", "inflate", "BZ2_bzRead"),
        ("libcudart.so.13", "__cudaRegisterFatBinary", "__cudaRegisterLinkedBinary_0_kernel_cu"),
        ("libcudart.so.13", "cudaMalloc", "cuLaunchKernel"),
    ],
)
def test_a_library_of_the_system_brings_only_its_own_symbols(verify, tmp_path, name, own, other):
    library(tmp_path, name, "")
    verify(holding(tmp_path, calling(own), "-Wl,--no-as-needed", name))
    draft = holding(tmp_path, calling(own, other), "-Wl,--no-as-needed", name)
    assert f"needs {other}, which" in verify(draft, faults=["undefined"])["text"]


def test_symbols_of_the_program_that_loads_a_plugin(verify, tmp_path):
    draft = holding(tmp_path, calling("vpi_get"))
    verify(draft, "--allow-symbol=vpi_*")
    verify(draft, "--allow-symbol=vhpi_*", faults=["undefined"])


def test_a_plugin_for_a_program_that_the_package_starts(verify, tmp_path):
    def starting(*symbols, code=b""):
        draft = holding(tmp_path, calling(*symbols))
        draft.files["demo/__init__.py"] = b"import subprocess\n" + code
        return draft

    draft = starting("host_get")
    assert "the program that loads it must" in verify(draft, untidy=["undefined"])["text"]
    host = """#include <dlfcn.h>
        extern "C" void host_get() {}
        int main() { return !dlopen("./libdemo.so", RTLD_NOW); }"""
    program(tmp_path, "host", "-rdynamic", "-ldl", source=host)
    subprocess.run(["./host"], cwd=tmp_path, check=True)

    draft.files["demo/_c.so"] = module(tmp_path, "_c", "", "-Wl,--no-as-needed,-ldemo", BESIDE)
    verify(draft, faults=["undefined"])
    draft.files["demo/_c.so"] = module(tmp_path, "_c", calling("host_get"))
    verify(draft, faults=["undefined"], untidy=["undefined"])
    verify(starting("host_get", code=b"ctypes.CDLL(path)"), faults=["undefined"])
    verify(starting("host_get", "_Z6helperv"), faults=["undefined"])
    verify(starting("inflate"), faults=["undefined"])


@pytest.mark.parametrize("platform", TAGS)
def test_a_shipped_library_that_is_not_the_one_it_was_linked_against(verify, tmp_path, platform):
    name = file_name("helper", platform)
    library(tmp_path, name, platform=platform)
    draft = holding(tmp_path, CALLER, name, BESIDE, platform=platform)
    draft.files[f"demo/{name}"] = library(tmp_path, name, "void other() {}", platform=platform)
    assert "needs _Z6answerv, which" in verify(draft, faults=["undefined"])["text"]


def test_long_names_and_ordinals_on_windows(verify, tmp_path):
    def helper(ordinal):
        (tmp_path / "h.def").write_text(f"EXPORTS\nsecret @{ordinal} NONAME\n{long} @20")
        source = f'extern "C" {{ void secret() {{}} void {long}() {{}} }}'
        return library(tmp_path, "h.dll", source, "h.def", "-Wl,--out-implib,h.a", platform=WINDOWS)

    long = "f" * 600
    whole = helper(7)
    draft = holding(tmp_path, calling("secret", long), "h.a", platform=WINDOWS)
    draft.files["demo/h.dll"] = whole
    verify(draft)
    draft.files["demo/h.dll"] = helper(8)
    assert "needs #7, which demo/h.dll does not" in verify(draft, faults=["undefined"])["text"]


@pytest.mark.parametrize(
    ("versions", "lacked"),
    [
        ("V2 { *; };", None),
        ("V1 { *; };", "the version V2"),
        ("V1 { *; }; V2 {};", "_Z6answerv@V2"),
    ],
)
def test_a_version_that_a_shipped_library_lacks(verify, tmp_path, versions, lacked):
    def helper(script):
        (tmp_path / "versions").write_text(script)
        return library(
            tmp_path, "libh.so", "int answer() { return 1; }", "-Wl,--version-script=versions"
        )

    helper("V2 { *; };")
    draft = holding(tmp_path, CALLER, "libh.so", BESIDE)
    draft.files["demo/libh.so"] = helper(versions)
    assert (lacked or "") in verify(draft, faults=["undefined"] if lacked else [])["text"]
    assert bool(lacked) == bool(loader_error(draft, LIBRARY, tmp_path))


def test_a_symbol_of_a_library_that_it_does_not_link(verify, tmp_path):
    files = {"demo/libbase.so": library(tmp_path, "libbase.so")}
    files["demo/libmid.so"] = library(tmp_path, "libmid.so", CALLER)
    verify(Draft.new(files, X86), faults=["undefined"])
    shared = {"demo/__init__.py": b"ctypes.CDLL(base, ctypes.RTLD_GLOBAL)"}
    verify(Draft.new(files | shared, X86), untidy=["undefined"])

    opener = "#include <dlfcn.h>\nint answer() { return !dlopen(0, RTLD_NOW); }"
    host = {"demo/libbase.so": library(tmp_path, "libhost.so", opener, "-ldl")}
    verify(Draft.new(files | host, X86), untidy=["undefined"])
    modules = host | {"demo/_c.so": module(tmp_path, "_c", CALLER)}
    verify(Draft.new(modules, X86), faults=["undefined"])

    both = holding(tmp_path, "", "-Wl,--no-as-needed", "libmid.so", "libbase.so", BESIDE)
    both.files |= files
    verify(both)
    assert not loader_error(both, LIBRARY, tmp_path)


@pytest.mark.parametrize(
    ("python", "symbol", "lacking"),
    [
        ("cp312-cp312", "PyType_GetDict", None),
        ("cp311-cp311", "PyType_GetDict", "3.11"),
        ("cp313-cp313", "PyCFunction_ClearFreeList", "3.13"),
        ("cp313-cp313t", "_Py_DecRefShared", None),
        ("cp313-cp313", "_Py_DecRefShared", "3.13"),
        ("cp311-abi3", "PyType_GetName", None),
        ("cp39-abi3", "PyType_GetName", "3.9"),
        ("cp310-abi3", "_PyUnicode_Ready", "3.12"),
        ("cp312-cp312", "PyDemo_Init", "3.12"),
        ("cp399-cp399", "PyLong_FromFuture", None),
    ],
)
def test_the_api_of_each_python_that_the_tag_names(verify, tmp_path, python, symbol, lacking):
    draft = Draft.new({"demo/_c.so": module(tmp_path, "_c", calling(symbol))}, X86, python=python)
    text = verify(draft, faults=["undefined"] if lacking else [])["text"]
    assert not lacking or f"needs {symbol}, which Python {lacking} does not have" in text


def test_another_library_may_have_names_like_pythons(verify, tmp_path):
    library(tmp_path, "libglue.so", "")
    for symbol, faults in {"PyGlue_Init": [], "PyType_GetDict": ["undefined"]}.items():
        data = module(tmp_path, "_c", calling(symbol), "-Wl,--no-as-needed", "libglue.so")
        draft = Draft.new({"demo/_c.so": data}, X86, python="cp311-cp311")
        verify(draft, "--allow=libglue.so", faults=faults)


def test_requires_python_narrows_the_stable_abi(verify, tmp_path):
    files = {"demo/_c.so": module(tmp_path, "_c", calling("PyType_GetName"))}
    verify(Draft.new(files, X86, python="cp39-abi3", metadata="Requires-Python: >=3.11\n"))


@pytest.mark.parametrize(
    ("python", "dll", "symbol", "faults"),
    [
        ("cp312-cp312", "python312.dll", "PyType_GetDict", []),
        ("cp311-cp311", "python311.dll", "PyType_GetDict", ["undefined"]),
        ("cp312-cp312", "python311.dll", "PyLong_FromLong", ["python"]),
        ("cp312-cp312", "python312_d.dll", "PyLong_FromLong", ["python"]),
        ("cp313-cp313t", "python313.dll", "PyLong_FromLong", ["python"]),
        ("cp312-abi3", "python3.dll", "PyLong_FromLong", []),
        ("cp312-abi3", "python3.dll", "PyType_GetDict", ["undefined"]),
        ("cp312-abi3", "python312.dll", "PyLong_FromLong", ["python"]),
    ],
)
def test_pythons_dll(verify, tmp_path, python, dll, symbol, faults):
    library(tmp_path, dll, f'extern "C" void {symbol}() {{}}', platform=WINDOWS)
    files = {"demo/_c.pyd": module(tmp_path, "_c", calling(symbol), dll, platform=WINDOWS)}
    verify(Draft.new(files, WINDOWS, python=python), faults=faults)


def test_the_table_of_symbols_agrees_with_this_python():
    own = exports()[f"linux-3.{sys.version_info.minor}"]
    every = set().union(*(each for build, each in exports().items() if build.startswith("linux")))
    found = {symbol for symbol in every if hasattr(ctypes.pythonapi, symbol)}
    # A patch release may add or drop a private one.
    assert {symbol for symbol in found ^ own if not symbol.startswith("_")} == set()
    assert len(found) > 1000
