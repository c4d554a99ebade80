"""Modules whose objects are made for Python 3.10 and 3.14, and which are linked for 3.14."""

import importlib.util
import json
import os
import re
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


def act(job, folder, script, *stage):
    (path := folder / "job.json").write_text(json.dumps(job))
    subprocess.run([sys.executable, f"matrix/actions/{script}", *stage, path], check=True)


class Source:
    def __init__(self, path, text, share=True):
        path.write_text(text)
        (path.parent / "library").mkdir(exist_ok=True)
        self._path, self._share = path, share

    def compile(self, stage, earlier=None, torch=TORCH, flags=(), pythons=(OLD, NEW)):
        """Returns the object and the notes."""
        path, libraries = self._path, [*filter(None, [torch]), str(self._path.parent / "library")]
        if path.suffix == ".cu":
            command = [NVCC, "-ccbin", COMPILER, "-target-dir", "x86_64-linux"]
            command += ["-Xcompiler=-fPIC,-fno-canonical-system-headers", "--objdir-as-tempdir"]
            command += [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (80, 90)]
        else:
            language = "-xc" if path.suffix == ".c" else "-std=c++20"
            command = [COMPILER, "-fPIC", "-fno-canonical-system-headers", language]
        command += [*(word for folder in libraries for word in ("-isystem", folder)), *flags, "-c"]
        out, notes = Path(f"{path}.{stage}.o"), Path(f"{path}.{stage}.json")
        job = {"command": [*command, str(path)], "compiler": COMPILER, "libraries": libraries}
        job |= {"for_torch": [torch, *flags], "torch": torch, "pythons": pythons}
        job |= {"share": self._share, "out": str(out), "notes": str(notes)}
        if earlier:
            job |= {"earlier_out": f"{path}.{earlier}.o", "earlier_notes": f"{path}.{earlier}.json"}
        act(job, path.parent, "compile_extension.py", stage)
        return out, json.loads(notes.read_bytes())

    def for_the_newer_python(self):
        shared, self.notes = self.compile("any_python")
        return shared, self.compile("one_python", "any_python", pythons=[NEW])[0]


@pytest.fixture
def build(tmp_path):
    """Returns which sources were shared, and leaves the module in a.so."""

    def build(sources, share=True):
        pairs = {
            n: Source(tmp_path / n, text, share).for_the_newer_python()
            for n, text in sources.items()
        }
        job = {
            "compiler": COMPILER,
            "device_link": None,
            "flags": [],
            "needed": [],
            "search_paths": [],
        }
        job |= {"objects": [list(map(str, pair)) for pair in pairs.values()]}
        act(job | {"out": f"{tmp_path}/a.so"}, tmp_path, "link_extension.py")
        return [name for name, (_, own) in pairs.items() if not own.stat().st_size]

    (tmp_path / "library").mkdir()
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


def test_a_shared_c_source_is_compiled_as_c(build, tmp_path):
    assert build({"plain.c": "int answer(void* s) { return sizeof('a'); }"}) == ["plain.c"]
    assert run(tmp_path) == 4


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


MODULE = """#include <pybind11/pybind11.h>
namespace py = pybind11;
namespace {
template <class T> __global__ void Fill(T* x) { *x = %s; }
template <class T> void Launch() { Fill<T><<<1, 1>>>(nullptr); }
}
PYBIND11_MODULE(a, m) { m.def("launch", &Launch<%s>, py::return_value_policy::copy); }
"""


def device_code(path):
    command = [Path(NVCC).with_name("cuobjdump"), "--dump-elf-symbols", path]
    return re.findall(r"STO_ENTRY +(\S+)", subprocess.check_output(command, text=True))


def test_a_module_in_a_cu_file_shares_its_device_code(tmp_path):
    source = Source(tmp_path / "a.cu", MODULE % (1, "float"))
    source.compile("any_python")
    # If the next stage ran nvcc's steps for the GPUs, this would not get into its object.
    notes = tmp_path / "a.cu.any_python.json"
    files = json.loads(notes.read_bytes())["device_code"]
    files["a.fatbin.c"] += "\nextern const int taken_over = 1;"
    notes.write_text(json.dumps({"device_code": files}))
    own = source.compile("one_python", "any_python", pythons=[NEW])[0]
    kernels = device_code(own)
    assert b"taken_over" in own.read_bytes()
    assert len(kernels) == 2
    assert b"\0%b\0" % kernels[0].encode() in own.read_bytes()


@pytest.mark.parametrize(
    ("value", "kind"),
    [("sizeof(PyASCIIObject)", "float"), ("sizeof(T)", "pybind11::ssize_t[PY_MINOR_VERSION / 99]")],
)
def test_device_code_that_depends_on_python_is_not_shared(tmp_path, value, kind):
    assert Source(tmp_path / "a.cu", MODULE % (value, kind)).compile("any_python")[1] == {}


def test_pruned_device_code_is_what_nvcc_makes_of_the_whole_text(tmp_path):
    text = """#include <c10/util/Half.h>
    #include <c10/util/complex.h>
    #include <c10/util/irange.h>
    #include <c10/core/Scalar.h>
    template <class T> __global__ void Twice(T* x) { *x = *x * T(2) + T(std::sqrt(2.f)); }
    void Launch(c10::Scalar n) {
      for (auto i : c10::irange(n.toInt())) Twice<c10::Half><<<i, 1>>>(nullptr);
      Twice<c10::complex<float>><<<1, 1>>>(nullptr);
    }"""
    flags = ["-std=c++20", "--expt-relaxed-constexpr", "-gencode=arch=compute_90,code=compute_90"]
    found = []
    for share in (True, False):
        out, notes = Source(tmp_path / "a.cu", text, share).compile("one_python", flags=flags)
        assert notes["pruned"] == ("with a guess" if share else "not")
        command = [Path(NVCC).with_name("cuobjdump"), "--dump-ptx", out]
        ptx = subprocess.check_output(command, text=True)
        found.append(re.sub(r"_\w{8}_4_[af]_cu_\w{8}", "MODULE", ptx))
    assert found[0].count(".entry") == 2
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("flags", "how"), [([], "by name, after a wrong guess"), (["-flto"], "by name")]
)
def test_a_body_that_was_not_expected_to_run_does(tmp_path, flags, how):
    torch = tmp_path / "torch"
    (torch / "ATen/core").mkdir(parents=True)
    (torch / "ATen/core/ivalue.h").write_text("inline int boxed() { return 7; }")
    source = Source(tmp_path / "a.cc", answering("boxed()", "#include <ATen/core/ivalue.h>"))
    out, notes = source.compile("any_python", torch=str(torch), flags=flags)
    assert notes["pruned"] == how
    subprocess.run([COMPILER, "-shared", out, "-o", tmp_path / "a.so"], check=True)
    assert run(tmp_path) == 7


def test_an_object_is_the_same_each_time(tmp_path):
    source = Source(tmp_path / "a.cu", "static __global__ void K() {}\nauto kernel = K;")
    first = source.compile("any_python")[0].read_bytes()
    assert first
    assert source.compile("any_python")[0].read_bytes() == first


def test_a_kernel_for_a_type_of_pythons_is_not_shared(tmp_path):
    text = (MODULE % ("sizeof(T)", "PyASCIIObject")).replace("*x =", "*(int*)x =")
    assert Source(tmp_path / "a.cu", text).compile("any_python")[1] == {}


@pytest.mark.parametrize(
    ("text", "is_shared"),
    [
        ("int answer = 1;", True),
        ("int answer = ABI;", False),
        ("#include <c10/macros/Macros.h>", False),
        ("#if __has_include(<c10/macros/Macros.h>)\nint with_torch;\n#endif", False),
    ],
)
def test_torches_share_an_object_only_if_its_text_is_the_same(tmp_path, text, is_shared):
    source = Source(tmp_path / "a.cc", text)
    first = source.compile("any_torch", torch=None, flags=["-DABI=0"])[0]
    second, notes = source.compile("any_python", "any_torch", flags=["-DABI=1"])
    assert notes.get("is_for_any_torch", False) == is_shared
    assert (first.read_bytes() == second.read_bytes()) == is_shared


def test_an_error_is_reported_once_with_its_cell(tmp_path, capfd):
    source = Source(tmp_path / "a.cc", "#include <c10/util/Half.h>\nint a = b;\nint c = d;")
    with pytest.raises(subprocess.CalledProcessError):
        source.for_the_newer_python()
    said = capfd.readouterr().err
    assert said.count("cannot build") == 1
    assert re.search(r"a.cc:2:9: error: .b. was not declared.*\n  To repeat it", said)
