"""The keys that build a package from its source, and the cells that it can be built for."""

import json
import runpy

import pytest
from making import EXTENSION, FOLDER

from wheelmatrix.bazel import __main__ as bazel
from wheelmatrix.toolchain import toolchain

HASH = "0" * 64


def statuses(cells):
    return {(cell["status"], cell["reason"]) for cell in cells}


def builds(workspace, capsys):
    bazel.main("plan", str(workspace.folder))
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("source:\n  git: x\n  commit: main\n" + EXTENSION, "all 40 hexadecimal digits"),
        ("source:\n  git: x\n  commit: 1a2b3c4\n" + EXTENSION, "all 40 hexadecimal digits"),
        ("source:\n  git: x\n  tag: v1\n" + EXTENSION, "it can move; give the `commit`"),
        ("source:\n  git: x\n" + EXTENSION, "needs the `commit`"),
        ("source:\n  archive: x.zip\n" + EXTENSION, "needs the `sha256`"),
        (f"source:\n  pypi: demo\n  sha256: {HASH}\n" + EXTENSION, "like demo-1.0.tar.gz"),
        (FOLDER + "  git: x\n" + EXTENSION, "exactly one of"),
        (FOLDER, "needs `extensions`"),
        (EXTENSION, "needs a `source`"),
        (FOLDER + EXTENSION.replace("a.cu", "../a.cu"), "stays inside its folder"),
        (FOLDER + EXTENSION.replace("a.cu", "'*.cu'"), "is not one .c,"),
        (FOLDER + EXTENSION.replace("demo._C", "demo/_C"), "not a module's name"),
        (FOLDER + EXTENSION + "    nvcc_flags: -O3 -arch=sm_80\n", "the arch list chooses"),
        (FOLDER + EXTENSION + "    nvcc_flags: [-rdc=true]\n", "not linked across files"),
        (FOLDER + EXTENSION + "    defines: [A=$HOME]\n", "nvcc would let a shell expand"),
        (FOLDER + EXTENSION + "    libraries: [png]\n", "png cannot be linked"),
        (FOLDER + EXTENSION + "    cuda: false\n", "uses CUDA"),
        (FOLDER + EXTENSION + "python_files:\n  ../x: y\n", "stays inside its folder"),
        (FOLDER + EXTENSION + "dependencies: numpy scipy\n", "is not a requirement"),
        (FOLDER + EXTENSION + "nvcc_memory_gb: 4 GB\n", "a whole number from 1 to 64"),
    ],
)
def test_mistakes_are_named(workspace, keys, message):
    workspace.add(keys, links_torch=True)
    assert message in workspace.error()


def test_no_cell_is_dropped_silently(workspace, capsys):
    workspace.add(links_torch=True, name="planned")
    workspace.add(FOLDER + EXTENSION, links_torch=True)
    planned, cells = (workspace.plan(package=name) for name in ("planned", "demo"))
    assert len(planned) == len(cells)
    assert {cell["reason"] for cell in cells if cell["status"] == "unbuildable"} == {
        "linking torch on Windows needs MSVC, which does not run on a Linux host",
        "the build has no headers of Python 3.15",
        "the build has no headers of Python 3.15t",
        "nvcc before 12.8 refuses the GCC that builds for linux_aarch64",
    }
    notes = builds(workspace, capsys)["unbuildable"]["windows_x86_64"]
    count = sum(c["platform"] == "windows" and c["status"] != "phantom" for c in cells)
    assert any(note.startswith(f"{count} cells of demo, since linking torch") for note in notes)


@pytest.mark.parametrize(
    ("source", "platform", "cuda", "status"),
    [
        ("a.cu", "linux_aarch64", 12.6, "unbuildable"),
        ("a.cu", "linux_aarch64", 12.8, "build"),
        ("a.cu", "linux", 12.6, "build"),
        ("a.cpp", "linux_aarch64", 12.6, "build"),
    ],
)
def test_an_old_nvcc_cannot_build_for_arm(workspace, source, platform, cuda, status):
    workspace.add(FOLDER + EXTENSION.replace("a.cu", source), links_torch=True)
    (cell,) = workspace.plan(platform=platform, cuda=cuda, torch=2.9, python=3.12)
    assert cell["status"] == status


def test_pypi_has_one_cuda_line_for_each_torch(workspace, monkeypatch):
    workspace.add(FOLDER + EXTENSION, links_torch=True)
    monkeypatch.setenv("WHEELMATRIX_TORCH_INDEX", "pypi")
    built = [
        cell for cell in workspace.plan(python=3.12, torch="2.6,2.13") if cell["status"] == "build"
    ]
    assert [cell["wheel"] for cell in built] == [
        "demo-1.0+cu124torch2.6-cp312-cp312-manylinux_2_28_x86_64.whl",
        "demo-1.0+cu130torch2.13-cp312-cp312-manylinux_2_28_x86_64.whl",
        "demo-1.0+cu130torch2.13-cp312-cp312-manylinux_2_28_aarch64.whl",
    ]
    cell = {"platform": "linux", "cuda": 12.6, "torch": 2.13, "python": 3.12}
    reason = "the torch index is PyPI, which has torch 2.13 only for CUDA 13.0"
    assert statuses(workspace.plan(**cell)) == {("unbuildable", reason)}
    assert statuses(workspace.plan("--torch-index=pytorch", **cell)) == {("build", None)}
    assert "use pytorch, pypi, a URL" in workspace.error("--torch-index=pypy")


def test_dependencies_exclude_the_torches_that_they_rule_out(workspace):
    workspace.add(FOLDER + EXTENSION + "dependencies:\n- torch>=2.7,<2.9", links_torch=True)
    cells = workspace.plan(platform="linux", python=3.12)
    assert {cell["torch"] for cell in cells if cell["status"] == "build"} == {"2.7.1", "2.8.0"}


def test_pythons_share_a_build_whose_flags_suit_its_platform(workspace, capsys):
    flags = "    cxx_flags: -Wl,-z,now -mavx2 '-DA=b c' -O2\n    nvcc_flags: -Xcompiler -mfma -O3\n"
    workspace.add(FOLDER + EXTENSION + flags + "    libraries: [cufft]", links_torch=True)
    plan = builds(workspace, capsys)
    x86, arm = (f"demo_cu130torch2.13_linux_{machine}" for machine in ("x86_64", "aarch64"))
    pythons = [wheel["python"] for wheel in plan["wheels"] if wheel["build"] == arm]
    assert pythons == plan["builds"][arm]["pythons"]
    assert pythons == ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
    (on_x86,), (on_arm,) = (plan["builds"][name]["extensions"] for name in (x86, arm))
    assert on_x86["cxx_flags"] == ["-Wl,-z,now", "-mavx2", "-DA=b c", "-O2"]
    assert (on_arm["cxx_flags"], on_arm["nvcc_flags"]) == (
        ["-Wl,-z,now", "-DA=b c", "-O2"],
        ["-O3"],
    )
    assert on_arm["needed"][-2:] == ["libcudart.so.13", "libcufft.so.12"]


def test_the_plan_knows_what_the_build_pins():
    pinned = runpy.run_path("tools/versions.bzl")
    assert list(map(str, toolchain().pythons)) == pinned["PYTHONS"]
    assert list(map(str, toolchain().cudas)) == pinned["CUDA_LINES"]
    assert pinned["PYTHONS_ONLY_FOR"] == {
        str(python): [platform.bazel_name for platform in platforms]
        for python, platforms in toolchain().python_only_for.items()
    }
