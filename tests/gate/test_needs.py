"""Whether the loader finds each library. Where it can, this machine's own confirms that."""

import pytest
from making import (
    BESIDE,
    CALLER,
    TAGS,
    WINDOWS,
    X86,
    Draft,
    built,
    file_name,
    holding,
    library,
    loader_error,
    module,
    program,
)


@pytest.mark.parametrize("kind", ["--enable-new-dtags", "--disable-new-dtags"])
@pytest.mark.parametrize(
    ("path", "verdict", "problem"),
    [
        ("$ORIGIN:${ORIGIN}/../torch/lib:$ORIGIN/../../..", None, ""),
        ("$ORIGIN:/opt/cuda/lib", "untidy", "'/opt/cuda/lib' is absolute"),
        ("$ORIGIN/../_solib_k8/_U", "untidy", "leads into the build tree"),
        ("$ORIGIN/../../build/lib", "untidy", "leads into the build tree"),
        ("$ORIGIN/../../../../../src", "untidy", "leads out of the environment"),
        ("$ORIGIN:", "untidy", "depends on the working folder"),
        ("lib", "faults", "depends on the working folder"),
        ("$$ORIGIN", "faults", "depends on the working folder"),
    ],
)
def test_search_paths(verify, tmp_path, kind, path, verdict, problem):
    draft = holding(tmp_path, "int x;", f"-Wl,{kind},-rpath,{path}")
    assert problem in verify(draft, **{verdict: ["search-path"]} if verdict else {})["text"]


@pytest.mark.parametrize(
    ("source", "flags", "verdict"),
    [
        ("#include <cmath>\ndouble f(double x) { return cos(x); }", [], "untidy"),
        ('extern "C" void inflate(); void f() { inflate(); }', ["libz.so.1"], "faults"),
        ('extern "C" void dlopen(); void f() { dlopen(); }', [], "faults"),
    ],
)
def test_a_relative_search_path_for_its_own_folder(verify, tmp_path, source, flags, verdict):
    library(tmp_path, "libz.so.1")
    flags = "-Wl,-rpath,lib,--no-as-needed", *flags, "-Wl,--as-needed"
    files = {"prefix/lib/libdemo.so": library(tmp_path, "libdemo.so", source, *flags)}
    verify(Draft.new(files, X86), **{verdict: ["search-path"]})


def test_libraries_in_the_environments_lib_folder(verify, tmp_path):
    lib = "demo-1.0.data/data/lib"
    files = {f"{lib}/libhelper.so": library(tmp_path, "libhelper.so")}
    files[f"{lib}/libuser.so"] = library(tmp_path, "libuser.so", CALLER, "libhelper.so")
    draft = Draft.new(files, X86)
    assert "a program that searches its folder" in verify(draft, untidy=["needed"])["text"]

    loaded = {"demo/__init__.py": b"ctypes.CDLL(f'{sys.prefix}/lib/libuser.so')"}
    verify(Draft.new(files | loaded, X86), faults=["needed"])
    linked = "int twice(); int f() { return twice(); }", "libuser.so"
    imported = module(tmp_path, "_c", *linked, "-Wl,-rpath,$ORIGIN/../../..")
    verify(Draft.new(files | {"demo/_c.so": imported}, X86), faults=["needed"])
    files[f"{lib}/more/libhelper.so"] = files.pop(f"{lib}/libhelper.so")
    verify(Draft.new(files, X86), faults=["needed"])


@pytest.mark.parametrize("path", ["/opt/build/lib", "$ORIGIN/../_solib_k8/_U"])
def test_a_search_path_of_the_build_that_was_the_only_way(verify, tmp_path, path):
    helper = library(tmp_path, "libhelper.so")
    draft = holding(tmp_path, CALLER, "libhelper.so", f"-Wl,-rpath,{path}")
    draft.files["demo/libhelper.so"] = helper
    verify(draft, faults=["needed"], untidy=["search-path"])
    assert "libhelper.so: cannot open" in loader_error(draft, "demo/libdemo.so", tmp_path)


@pytest.mark.parametrize("platform", TAGS)
def test_a_library_that_is_neither_shipped_nor_allowed(verify, tmp_path, platform):
    name = file_name("helper", platform)
    helper = library(tmp_path, name, platform=platform)
    draft = holding(tmp_path, CALLER, name, BESIDE, platform=platform)
    assert f"needs {name}, which is neither" in verify(draft, faults=["needed"])["text"]
    verify(draft, "--allow=*helper.*")
    (folder := tmp_path / "packages" / "demo").mkdir(parents=True)
    (folder / "package.yml").write_text(
        f"name: demo\nversion: 1.0\ncuda: false\nallowed_libraries: {name}\n"
        "build_matrix: {platforms: linux windows linux_aarch64}"
    )
    verify(draft, "--packages", folder.parent)
    draft.files[f"demo/{name.upper() if platform == WINDOWS else name}"] = helper
    verify(draft)


def test_a_library_of_a_package_that_it_requires(verify, tmp_path):
    library(tmp_path, "libaid.so")
    linked = CALLER, "libaid.so", "-Wl,-rpath,$ORIGIN/../big_helper/lib"
    verify(holding(tmp_path, *linked, metadata="Requires-Dist: big-helper\n"))
    verify(holding(tmp_path, *linked, metadata="Requires-Dist: numpy\n"), faults=["needed"])
    verify(holding(tmp_path, CALLER, "libaid.so", metadata="Requires-Dist: libaid\n"))


@pytest.mark.parametrize("platform", [X86, WINDOWS])
def test_a_shipped_library_that_nothing_reaches(verify, tmp_path, platform):
    name = file_name("helper", platform)
    soname = [f"-Wl,-soname,{name}"] * (platform == X86)
    helper = library(tmp_path, name, "int answer() { return 1; }", *soname, platform=platform)
    draft = holding(tmp_path, CALLER, name, BESIDE, platform=platform)
    draft.files[f"demo/lib/{name}"] = helper
    draft.files["demo/__init__.py"] = b"import ctypes; ctypes.CDLL(path_of('demo'))"
    assert f"does not look for demo/lib/{name}" in verify(draft, faults=["needed"])["text"]
    draft.files["demo/__init__.py"] = b"import ctypes; ctypes.CDLL(path_of('helper'))"
    verify(draft)
    draft.files["demo/__init__.py"] = b"import os; os.add_dll_directory(folder)"
    verify(draft, faults=[] if platform == WINDOWS else ["needed"])
    draft.files["demo/__init__.py"] = b"import os; os.environ['LD_LIBRARY_PATH'] = folder"
    verify(draft, faults=["needed"])


@pytest.mark.parametrize(("tags", "loads"), [("disable", True), ("enable", False)])
def test_only_an_rpath_serves_the_libraries_below(verify, tmp_path, tags, loads):
    files = {"demo/lib/libbase.so": library(tmp_path, "libbase.so")}
    files["demo/lib/libmid.so"] = library(tmp_path, "libmid.so", CALLER, "libbase.so")
    source, path = (
        "int twice(); int f() { return twice(); }",
        f"--{tags}-new-dtags,-rpath,$ORIGIN/lib",
    )
    draft = holding(tmp_path, source, "libmid.so", f"-Wl,{path}")
    draft.files |= files
    verify(draft, faults=[] if loads else ["needed"])
    assert loads == (not loader_error(draft, "demo/libdemo.so", tmp_path))


def test_a_library_under_another_name_than_the_one_that_is_needed(verify, tmp_path):
    helper = library(tmp_path, "libh.so", "int answer() { return 1; }", "-Wl,-soname,libh.so.1")
    draft = holding(tmp_path, CALLER, "libh.so", BESIDE)
    draft.files["demo/libh.so.1.2"] = helper
    verify(draft, faults=["needed"])
    draft.files["demo/libh.so.1"] = b"INPUT(libh.so.1.2)"
    verify(draft, faults=["needed"])
    assert loader_error(draft, "demo/libdemo.so", tmp_path)
    draft.files["demo/libh.so.1"] = helper
    verify(draft, untidy=["duplicates"])


def test_a_module_that_relies_on_one_imported_before_it(verify, tmp_path):
    files = {"demo/libhelper.so": library(tmp_path, "libhelper.so")}
    files["demo/first.so"] = module(tmp_path, "first", CALLER, "libhelper.so", BESIDE)
    files["demo/second.so"] = module(tmp_path, "second", CALLER, "libhelper.so")
    verify(Draft.new(files, X86), faults=["needed"])
    files["demo/__init__.py"] = b"from . import first"
    verify(Draft.new(files, X86), untidy=["needed"])


def test_a_plugin_for_what_only_some_machines_have(verify, tmp_path):
    library(tmp_path, "libibverbs.so.1")
    draft = holding(tmp_path, CALLER, "libibverbs.so.1")
    verify(draft, faults=["needed"])
    draft.files["demo/libcore.so"] = library(tmp_path, "libcore.so")
    assert "only where the user has libibverbs" in verify(draft, untidy=["needed"])["text"]


def test_a_module_for_what_only_some_machines_have(verify, tmp_path):
    library(tmp_path, "libsox.so")
    files = {"demo/_c.so": module(tmp_path)}
    files["demo/_sox.so"] = module(tmp_path, "_sox", CALLER, "libsox.so")
    verify(Draft.new(files, X86), untidy=["needed"])
    verify(Draft.new(files | {"demo/__init__.py": b"import demo._sox"}, X86), faults=["needed"])


def test_a_plugin_that_native_code_opens(verify, tmp_path):
    library(tmp_path, "libsolver.so")
    draft = holding(tmp_path, CALLER, "libsolver.so")
    draft.files["demo/_c.so"] = module(tmp_path)
    verify(draft, faults=["needed"])
    source = "#include <dlfcn.h>\nvoid* open(char* name) { return dlopen(name, RTLD_NOW); }"
    draft.files["demo/_c.so"] = module(tmp_path, "_c", source, "-ldl")
    verify(draft, untidy=["needed"])
    draft.files["demo/__init__.py"] = b"ctypes.CDLL(folder / 'libdemo.so')"
    verify(draft, faults=["needed"])


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        (b"try:\n from . import fast\nexcept ImportError:\n fast = None", "untidy"),
        (b"try:\n from . import fast\nexcept ImportError:\n raise SystemExit", "faults"),
        (b"from demo.fast import f", "faults"),
        (b"", "faults"),
    ],
)
def test_a_module_that_the_package_can_do_without(verify, tmp_path, code, verdict):
    library(tmp_path, "libhelper.so")
    files = {"demo/__init__.py": code, "demo/_c.so": module(tmp_path)}
    files["demo/fast.so"] = module(tmp_path, "fast", CALLER, "libhelper.so")
    verify(Draft.new(files, X86), **{verdict: ["needed"]})


def test_what_the_package_works_without(verify, tmp_path):
    library(tmp_path, "libhelper.so")
    source = CALLER + "int main() { return twice(); }"
    tool = program(tmp_path, "tool", "libhelper.so", source=source)
    verify(Draft.new({"demo/bin/tool": tool}, X86), faults=["needed"])
    files = {"demo/_c.so": module(tmp_path), "demo/bin/tool": tool}
    verify(Draft.new(files | {"demo/__init__.py": b"run('bin/tool')"}, X86), faults=["needed"])
    verify(Draft.new(files | {"demo/tests/libcut.so": tool[:99]}, X86), untidy=["binary", "needed"])


@pytest.mark.parametrize(
    ("tag", "libc", "faults"),
    [
        ("musllinux_1_2_x86_64", "libc.musl-x86_64.so.1", []),
        ("musllinux_1_2_x86_64", "libc.so.6", ["needed"]),
        ("manylinux_2_28_x86_64", "libc.musl-x86_64.so.1", ["needed"]),
        ("manylinux_2_28_x86_64.musllinux_1_2_x86_64", "libc.so.6", ["needed"]),
    ],
)
def test_the_other_c_library(verify, tmp_path, tag, libc, faults):
    library(tmp_path, "stub.so", 'extern "C" void sync() {}', "-nostdlib", f"-Wl,-soname,{libc}")
    source = 'extern "C" void sync(); void f() { sync(); }'
    verify(holding(tmp_path, source, "-nostdlib", "stub.so", tag=tag), faults=faults)


def test_the_debug_runtime_of_visual_cpp(verify, tmp_path):
    for name, faults in {"vcruntime140.dll": [], "vcruntime140d.dll": ["needed"]}.items():
        library(tmp_path, name, platform=WINDOWS)
        verify(holding(tmp_path, CALLER, name, platform=WINDOWS), faults=faults)


@pytest.mark.parametrize(
    ("platform", "right", "wrong"),
    [
        (X86, "libcudart.so.13", "libcudart.so.12"),
        (X86, "libcublasLt.so.13", "libcublasLt.so.12"),
        (X86, "libcufft.so.12", "libcufft.so.11"),
        (X86, "libcusparse.so.12", "libcusparse.so.11"),
        (WINDOWS, "cudart64_13.dll", "cudart64_12.dll"),
        (WINDOWS, "nvrtc64_130_0.dll", "nvrtc64_120_0.dll"),
    ],
)
def test_libraries_of_another_cuda_major(verify, tmp_path, platform, right, wrong):
    def needing(name):
        library(tmp_path, name, 'extern "C" void sync() {}', platform=platform)
        source = 'extern "C" void sync(); void f() { sync(); }'
        return library(tmp_path, file_name("user", platform), source, name, platform=platform)

    path = f"demo/{file_name('user', platform)}"
    verify(Draft.new({path: needing(right)}, platform, name="demo_cu13"))
    draft = Draft.new({path: needing(wrong)}, platform, name="demo_cu13")
    assert f"needs {wrong}, of CUDA 1" in verify(draft, faults=["cuda"])["text"]


def test_the_cuda_of_the_local_version(verify, tmp_path):
    draft = Draft.of(built(X86, "cclabel-0.1.0+cu130"))
    runtime = library(tmp_path, "libcudart.so.12", "")
    flags = "-Wl,--no-as-needed", "libcudart.so.12", BESIDE
    draft.files["cclabel/libuser.so"] = library(tmp_path, "libuser.so", "", *flags)
    assert "of CUDA 12, but its name says CUDA 13" in verify(draft, faults=["cuda"])["text"]
    draft.files["cclabel/libcudart.so.12"] = runtime
    verify(draft, untidy=["cuda"])
    draft.edit("METADATA", "Name:", "Requires-Dist: nvidia-cublas-cu12\nName:")
    verify(draft, faults=["cuda"], untidy=["cuda"])
