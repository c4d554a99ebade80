"""`add`, on setup.py files that use the idioms of real packages."""

import pytest
import yaml
from making import commit, publish, read, write

SETUP = """
import os, platform, subprocess, torch
from pathlib import Path
from setuptools import find_packages, setup
from setuptools.command.build_py import build_py
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

here = Path(__file__).parent
assert torch.cuda.is_available() and torch.__version__ >= (1, 12) and not torch.version.hip
assert "release " + torch.version.cuda in subprocess.check_output(["nvcc", "-V"], text=True)
options, arguments = {}, {}
%s
setup(**{
    "name": "demo",
    "version": "1.0",
    "packages": find_packages(exclude=["tests"]),
    "ext_modules": [CUDAExtension("demo._C", ["src/a.cpp", here / "src/b.cu"], **options)],
    "cmdclass": {"build_ext": BuildExtension},
    **arguments,
})
"""
FILES = dict.fromkeys(
    ["src/a.cpp", "src/b.cu", "demo/__init__.py", "tests/__init__.py", "LICENSE"], ""
)


def files(code=""):
    return FILES | {"setup.py": SETUP % code}


@pytest.fixture
def add(workspace, tmp_path):
    """The draft's keys and what the command prints, for an origin or for lines of setup.py."""

    def add(code="", *arguments, origin=None, extra=None, status=0):
        origin = origin or write(tmp_path / "checkout", files(code) | (extra or {}))
        output = workspace.run("add", origin, *arguments, status=status)
        if status:
            return output
        assert any(cell["status"] == "build" for cell in workspace.plan())
        return yaml.safe_load((workspace.folder / "demo/package.yml").read_text()), output

    return add


def test_a_submodule_that_is_not_checked_out_gets_a_note(add, tmp_path):
    (tmp_path / "checkout/third_party/eigen").mkdir(parents=True)
    keys, output = add('options = {"include_dirs": ["src", "third_party/eigen"]}')
    assert keys["extensions"]["demo._C"]["include_dirs"] == ["src", "third_party/eigen"]
    assert output.count("is empty") == 1
    assert "third_party/eigen is empty; check its submodule out" in output


def test_what_setup_py_passes_is_recorded(add, workspace, tmp_path):
    keys, output = add("""
options = {
    "include_dirs": [str(here / "src"), CUDA_HOME + "/include"],
    "define_macros": [("WITH_CUDA", None), ("NAME", '"a b"')],
    "libraries": ["cublas", "torch"],
    "extra_compile_args": {
        "cxx": ["-O3", "-Idemo", "-include", "src/a.cpp"],
        "nvcc": ["-lineinfo", "-Xcompiler -fopenmp", "-gencode", "arch=compute_80,code=sm_80"],
    },
    "extra_link_args": ["-s", "-lcurand"],
}
arguments = {
    "cmdclass": {"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
    "entry_points": {"console_scripts": ["demo = demo:main"]},
    "install_requires": ["numpy>=1,<3"],
    "python_requires": ">=3.13",
}
(here / "demo/version.py").write_text("1.0")
""")
    assert keys == {
        "name": "demo",
        "version": "1.0",
        "links_torch": True,
        "source": {"folder": "../../checkout"},
        "overlay": "overlay",
        "build_matrix": {
            "platforms": ["linux", "windows", "linux_aarch64"],
            "python": ["3.13", "3.14", "3.14t", "3.15", "3.15t"],
        },
        "dependencies": ["numpy<3,>=1"],
        "licenses": ["LICENSE"],
        "python_files": {"demo": "demo"},
        "leave_out": [],
        "entry_points": {"console_scripts": {"demo": "demo:main"}},
        "extensions": {
            "demo._C": {
                "sources": ["src/b.cu", "src/a.cpp"],  # setuptools sorts an absolute path first.
                "include_dirs": ["src", "demo"],
                "defines": ["WITH_CUDA", 'NAME="a b"'],
                "cxx_flags": ["-O3", "-include", "{source}/src/a.cpp"],
                "nvcc_flags": ["-lineinfo", "-Xcompiler", "-fopenmp"],
                "link_flags": ["-s"],
                "libraries": ["cublas", "curand"],
                "abi_suffix": False,
            }
        },
    }
    assert output.splitlines()[1:] == [
        "  note: -gencode is left out: the arch list chooses the GPUs"
    ]
    assert read(workspace.folder / "demo/overlay").keys() == {"PKG-INFO", "demo/version.py"}
    assert read(tmp_path / "checkout").keys() == files().keys()


@pytest.mark.parametrize(
    ("code", "note"),
    [
        ('options = {"libraries": ["png"]}', "the library png is not linked"),
        ('options = {"include_dirs": ["/opt/eigen"]}', "opt/eigen is not in the source"),
        ('arguments = {"scripts": ["absent"]}', "absent is left out: it is not in the source"),
        ('arguments = {"cmdclass": {"build_py": type("B", (build_py,), {})}}', "its own build_py"),
        ('assert platform.machine() == "x86_64", "no Arm"', "for aarch64, setup.py fails"),
        ("torch.cuda.nccl.version()", "it uses torch.cuda.nccl"),
        ('arguments = {"install_requires": ["torch<2.9"]}', "ask for torch<2.9; relax that"),
        ("from torch.utils.hipify import hipify_python", "it uses torch.utils.hipify,"),
        ('assert not hasattr(torch, "is_mlu_available")', "there is a torch.is_mlu_available"),
        ('assert getattr(torch.version, "musa", 7) == 7', "there is a torch.version.musa"),
    ],
)
def test_what_cannot_be_translated_is_explained(add, workspace, code, note):
    assert note in add(code)[1]
    assert "# Note: " in (workspace.folder / "demo/package.yml").read_text()


def test_what_is_known_needs_no_note(add):
    keys, output = add("""
import sysconfig
assert hasattr(torch.backends, "mps") and getattr(torch.version, "cuda", None) and torch.has_cuda
assert hasattr(os, "sep") and not hasattr(os, "absent") and getattr(os, "absent", 7) == 7
options = {"include_dirs": [sysconfig.get_path("include"), "/site/pybind11/include"]}
""")
    assert "include_dirs" not in keys["extensions"]["demo._C"]
    assert "note" not in output


def test_what_setup_py_leaves_out_of_a_package_is_named(add):
    extra = {"demo/notes.txt": "", "demo/data/a.json": "", "MANIFEST.in": "include demo/data/*"}
    keys, _ = add('arguments = {"include_package_data": True}', extra=extra)
    assert (keys["python_files"], keys["leave_out"]) == ({"demo": "demo"}, ["demo/notes.txt"])


def test_sources_are_linked_in_the_order_that_setuptools_has(add):
    keys, _ = add('arguments = {"ext_modules": [CUDAExtension("C", ["src/b.cu", "src/a.cpp"])]}')
    assert keys["extensions"]["C"]["sources"] == ["src/a.cpp", "src/b.cu"]


def test_an_sdist_is_pinned_by_its_hash(add, pypi):
    digest = publish(pypi, files() | {"PKG-INFO": "Name: demo\nVersion: 1.0\n"})
    assert "no sdist of version 2.0. Known: 1.0" in add(origin="demo==2.0", status=2)
    assert "has no package named dmeo" in add(origin="dmeo==1.0", status=2)
    keys, _ = add(origin="Demo == 1")
    assert keys["source"] == {"pypi": "demo-1.0.tar.gz", "sha256": digest}
    assert "overlay" not in keys


def test_a_name_alone_is_the_newest_release_that_stands(add, pypi):
    publish(pypi, files() | {"PKG-INFO": "Name: demo\nVersion: 1.0\n"})
    others = {"0.9": "", "2.0": "data-yanked", "3.0rc1": ""}
    for version, mark in others.items():
        pypi.pages["/simple/demo/"] += f'<a href="../../demo-{version}.tar.gz" {mark}>sdist</a>'
    assert "Known: 0.9, 1.0, 2.0, 3.0rc1" in add(origin="demo==4", status=2)
    keys, _ = add(origin="demo")
    assert keys["source"]["pypi"] == "demo-1.0.tar.gz"


def test_a_git_tag_becomes_its_commit(add, tmp_path):
    nested = {f"python/{name}": text for name, text in files().items()}
    first, url = commit(tmp_path / "git", nested, "v1"), (tmp_path / "git").as_uri()
    commit(tmp_path / "git", {"python/setup.py": "broken("}, "v2")
    assert "--subdirectory" in add(origin=f"git+{url}@v1", status=2)
    keys, _ = add("", "--subdirectory=python", origin=f"git+{url}@v1")
    assert keys["source"] == {"git": url, "commit": first}
    assert (keys["python_files"], keys["licenses"]) == ({"demo": "python/demo"}, ["python/LICENSE"])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import cowsay", "If cowsay is on PyPI, name its package with --with"),
        ("raise SystemExit(0)", "it exits before it calls setup()"),
        ('arguments = {"ext_modules": []}', "names no source to compile"),
        ('arguments = {"ext_modules": os.getenv("WITH_EXT", [])}', "It reads WITH_EXT; if it"),
        ('arguments = {"ext_modules": [CppExtension("C", ["lost.cc"])]}', "none of the sources"),
        ('arguments = {"ext_modules": getattr(torch, "x", [])}', "whether there is a torch.x"),
    ],
)
def test_a_failure_writes_nothing(add, workspace, code, message):
    output = add(code, status=2)
    assert message in output
    assert "this runs the setup.py of" in output
    assert not list(workspace.folder.iterdir())


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ('options = {"extra_objects": ["x.a"]}', "it links x.a"),
        ('arguments = {"libraries": [("x", {"sources": []})]}', "it has setup() build libraries"),
        (
            'arguments = {"cmdclass": {"build_py": type("B", (build_py,), {"run": print})}}',
            "it has a build_py command",
        ),
        ('arguments = {"cmdclass": {"build_py": lambda d: build_py(d)}}', "it has a build_py"),
        ('arguments = {"ext_modules": [CppExtension("C", ["LICENSE"])]}', "LICENSE is not C"),
    ],
)
def test_what_the_fast_recipe_cannot_do_gets_the_own_build(add, workspace, tmp_path, code, reason):
    keys, output = add(code, "--env=A=b c", "--env=PATH")
    assert f"with the package's own build, since {reason}" in output
    assert (keys["own_build"], keys["links_torch"]) == ({"environment": {"A": "b c"}}, True)
    assert "extensions" not in keys


def test_the_recipe_can_be_chosen(add):
    keys, output = add('options = {"extra_objects": ["x.a"]}', "--recipe=fast")
    assert "demo._C" in keys["extensions"]
    assert "x.a is not linked" in output


def test_another_backend_gets_the_own_build_and_its_metadata(add, tmp_path):
    backend = """import pathlib
def prepare_metadata_for_build_wheel(folder):
    pathlib.Path(folder, "d").mkdir()
    pathlib.Path(folder, "d/METADATA").write_text("Name: demo\\nVersion: 2.5+local")
    return "d"
"""
    source = {
        "pyproject.toml": '[build-system]\nrequires = ["torch"]\nbuild-backend = "b"\n'
        'backend-path = ["."]',
        "b.py": backend,
        "sub/CMakeLists.txt": 'option(DEMO_CUDA "Use CUDA" OFF)',
        "a.cu": "",
    }
    keys, output = add(origin=write(tmp_path / "other", source))
    assert (keys["version"], keys["build_requires"], keys["own_build"]) == ("2.5", ["cmake"], True)
    assert "since its build backend is b" in output
    assert "-DDEMO_CUDA=ON" in output


@pytest.mark.parametrize("needs", ["CUDAToolkit", "ZLIB"])
def test_a_build_that_may_generate_its_cuda_code_gets_a_note(add, tmp_path, needs):
    source = {
        "setup.py": "import setuptools\nsetuptools.setup(name='demo', version='1', py_modules=[])",
        "CMakeLists.txt": f"find_package({needs})",
    }
    keys, output = add("", "--recipe=own", origin=write(tmp_path / "other", source))
    assert keys["cuda"] is False
    assert ("remove `cuda: false`" in output) == (needs == "CUDAToolkit")


@pytest.mark.parametrize(
    ("requires", "line", "links_torch"),
    [
        ("numpy", "include(torch)", True),
        ("numpy", 'include("${PROJECT_SOURCE_DIR}/sub/torch.cmake")', True),
        ("torch", "add_subdirectory(sub)", True),
        ("numpy", "add_subdirectory(sub)", False),
    ],
)
def test_another_cmake_file_may_find_torch(add, tmp_path, requires, line, links_torch):
    source = {
        "pyproject.toml": f'[project]\nname="demo"\nversion="1"\ndependencies=["{requires}"]',
        "CMakeLists.txt": line,
        "sub/torch.cmake": "find_package(Torch REQUIRED)",
        "kernel.cu.cc": "",
    }
    keys, _ = add(origin=write(tmp_path / "other", source))
    assert (keys["links_torch"], keys["own_build"]) == (links_torch, True)


def test_pybind11s_build_command_needs_no_own_build(add):
    keys, output = add("""
body = {"__module__": "pybind11.setup_helpers", "build_extensions": print}
arguments = {"cmdclass": {"build_ext": type("build_ext", (BuildExtension,), body)}}
""")
    assert "demo._C" in keys["extensions"]
    assert "is not run" not in output


def test_what_differs_between_cells_becomes_a_condition(add):
    keys, _ = add("""
flags = ["-Xcompiler", "-g"] + ["-Xcompiler", "-mavx2"] * (platform.machine() == "x86_64")
defines = [("OLD", None)] * (torch.__version__ < "2.7")
defines += [("NEW", None)] * (torch.__version__ >= "2.10" and torch.version.cuda >= "13")
options = {"define_macros": defines, "extra_compile_args": {"nvcc": flags}}
if torch.version.cuda < "12.8":
    usual = CUDAExtension("demo._C", ["src/a.cpp", here / "src/b.cu"], **options)
    arguments = {"ext_modules": [usual, CppExtension("old", ["src/a.cpp"])]}
""")
    assert keys["extensions"] == {
        "demo._C": {
            "sources": ["src/b.cu", "src/a.cpp"],
            "defines": [
                {"if": "torch < 2.7", "then": ["OLD"]},
                {"if": "cuda >= 13.0 and torch >= 2.10", "then": ["NEW"]},
            ],
            "nvcc_flags": [
                "-Xcompiler",
                "-g",
                {"if": "platform == linux", "then": ["-Xcompiler", "-mavx2"]},
            ],
        },
        "old": {"if": "cuda < 12.8", "sources": ["src/a.cpp"]},
    }


@pytest.mark.parametrize(("arguments", "gpu"), [((), "10.0"), (("--gpu=12.0",), "12.0")])
def test_it_is_shown_a_gpu_that_it_takes(add, arguments, gpu):
    code = """
major, minor = torch.cuda.get_device_capability()
assert major >= 10
flags = ["-rdc=true", "-gencode", f"arch=compute_{major}{minor}a,code=sm_{major}{minor}a"]
options = {"extra_compile_args": {"nvcc": flags}}
"""
    keys, _ = add(code, *arguments)
    extension = keys["extensions"]["demo._C"]
    assert (keys["own_build"], extension["arch_list"]) == ({"gpu": gpu}, [f"{gpu}a"])
    assert extension["device_link"]


def test_headers_of_an_installed_package_become_a_build_requirement(add):
    keys, _ = add('import yaml; options = {"include_dirs": [os.path.dirname(yaml.__file__)]}')
    assert keys["build_requires"] == ["PyYAML==6.*"]
    assert keys["extensions"]["demo._C"]["include_dirs"] == ["{site}/yaml"]


def test_git_tells_the_commit_and_downloads_nothing(add, tmp_path):
    code = """
subprocess.run(["git", "clone", "--depth", "1", "file:///absent.git", "third_party/x"], check=True)
subprocess.run(["git", "submodule", "update", "--init"], check=True)
commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
options = {"define_macros": [("COMMIT", commit)]}
"""
    pin = commit(tmp_path / "git", files(code), "v1")
    keys, output = add(origin=f"git+{(tmp_path / 'git').as_uri()}")
    assert keys["extensions"]["demo._C"]["defines"] == [f"COMMIT={pin}"]
    assert "setup.py clones file:///absent.git" in output


def test_nothing_is_overwritten(add, workspace):
    before = read(write(workspace.folder, {"Demo/package.yml": "mine"}))
    assert "nothing is overwritten" in add(status=2)
    assert read(workspace.folder) == before
