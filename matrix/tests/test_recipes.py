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
        (FOLDER + EXTENSION + "    nvcc_flags: [-rdc=true]\n", "`device_link: true` links"),
        (FOLDER + EXTENSION + "    defines: [A=$HOME]\n", "nvcc would let a shell expand"),
        (FOLDER + EXTENSION + "    libraries: [png]\n", "png cannot be linked"),
        (FOLDER + EXTENSION + "    cuda: false\n", "uses CUDA"),
        (FOLDER + EXTENSION + "python_files:\n  ../x: y\n", "stays inside its folder"),
        (FOLDER + EXTENSION + "dependencies: numpy scipy\n", "is not a requirement"),
        (FOLDER + EXTENSION + "nvcc_memory_gb: 4 GB\n", "a whole number from 1 to 64"),
        (FOLDER + EXTENSION + "    arch_list: 9.1\n", "unknown sm '9.1'"),
        (FOLDER + EXTENSION + "    include_dirs: ['{site}/x']\n", "no `build_requires`"),
        (FOLDER + EXTENSION.replace("a.cu", "a.c") + "    device_link: true", "without a .cu"),
        (FOLDER + EXTENSION + "    if: python < 3.12\n", "is not a condition"),
        (FOLDER + EXTENSION + "    if: platform < linux\n", "platforms have no order"),
        (FOLDER + EXTENSION + "patches: [{if: platform == mac, then: a}]", "unknown platform"),
        (FOLDER + EXTENSION + "patches: [{if: cuda > 12, than: a}]", "did you mean then"),
        (FOLDER + EXTENSION + "patches: [{if: cuda > 99, then: ../a}]", "stays inside"),
        (FOLDER + EXTENSION + "siblings: [dmeo]", "there is no package dmeo"),
        (FOLDER + EXTENSION + "siblings: [demo]", "demo needs demo"),
        (FOLDER + "own_build: true\nscripts: [a]", "has no meaning without `extensions`"),
        (FOLDER + "own_build: false", "needs `extensions`"),
        (FOLDER + "own_build: {environment: {A B: c}}", "is not the name of a variable"),
        (FOLDER + "own_build: true\nbuild_requires: [torch]", "the cell's own torch"),
        (FOLDER + "own_build: true\nbuild_requires: ['a @ file:///a']", "must come from an index"),
        (FOLDER + "own_build: true\nbuild_requires: ['conda-forge::-x']", "must be written like"),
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
        "the build has no headers of Python 3.15",
        "the build has no headers of Python 3.15t",
    }
    notes = builds(workspace, capsys)["unbuildable"]["windows_x86_64"]
    count = sum(cell["worker"] == "windows" for cell in cells)
    assert f"{count} cells of demo, since they need a windows worker" in notes
    assert any("cells of planned, since linking torch on Windows needs MSVC" in n for n in notes)


@pytest.mark.parametrize(
    ("keys", "platform", "cuda", "worker"),
    [
        (EXTENSION, "linux_aarch64", 12.6, "linux_aarch64"),
        (EXTENSION, "linux_aarch64", 12.8, None),
        (EXTENSION, "linux", 12.6, None),
        (EXTENSION, "windows", 12.8, "windows"),
        (EXTENSION.replace("a.cu", "a.cpp"), "linux_aarch64", 12.6, None),
        ("own_build: true", "linux", 12.8, None),
        ("own_build: true", "linux_aarch64", 12.8, "linux_aarch64"),
    ],
)
def test_what_cannot_be_cross_built_names_its_worker(workspace, keys, platform, cuda, worker):
    workspace.add(FOLDER + keys, links_torch=True)
    (cell,) = workspace.plan(platform=platform, cuda=cuda, torch=2.9, python=3.12)
    assert (cell["status"], cell["worker"]) == ("build", worker)
    filters = f"--platform={platform}", f"--cuda={cuda}", "--torch=2.9"
    assert (f"needs a {platform} worker" in workspace.run("plan", *filters)) == bool(worker)
    jobs = json.loads(workspace.run("plan", *filters, "--format=github", "--builds-per-job=9"))
    assert [job["worker"] for job in jobs["include"]] == [worker]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("torch >= 2.10", ["cu128torch2.10", "cu130torch2.10"]),
        ("torch<=2.9", ["cu128torch2.9", "cu130torch2.9"]),
        ("torch == 2.9.0", []),
        ("cuda == 13 and torch != 2.9", ["cu130torch2.10"]),
        (
            "cuda < cu130 and torch > 2.9 or cuda == '13.0' and torch < 2.10",
            ["cu128torch2.10", "cu130torch2.9"],
        ),
        ("platform == linux_aarch64", []),
    ],
)
def test_an_item_applies_where_its_condition_holds(workspace, capsys, condition, expected):
    matrix = "build_matrix: {platforms: [linux], cuda: [12.8, 13.0], torch: [2.9, 2.10]}\n"
    item = f"\n      - if: {condition}\n        then: [A, B]\n        else: C\n      - D\n"
    workspace.add(f"{FOLDER}{EXTENSION}    defines:{item}", matrix=matrix, links_torch=True)
    found = {
        name.split("_")[1]: b["extensions"][0]["defines"]
        for name, b in builds(workspace, capsys)["builds"].items()
    }
    assert found == {cell: ["A", "B", "D"] if cell in expected else ["C", "D"] for cell in found}
    assert len(found) == 4


@pytest.mark.parametrize(("keys", "expected"), [("true", True), ("{device_code: false}", False)])
def test_an_own_build_has_device_code_unless_it_says_not(workspace, keys, expected):
    workspace.add(f"{FOLDER}own_build: {keys}", links_torch=True)
    (cell,) = workspace.plan(platform="linux", cuda=13.0, torch=2.13, python=3.12)
    assert bool(cell["arch_list"]) == expected


def test_a_condition_needs_its_axis(workspace):
    workspace.add(FOLDER + EXTENSION + "    if: torch > 2.9\n")
    assert "serves every torch" in workspace.error()


def test_cells_with_other_patches_have_sources_of_their_own(workspace, capsys):
    workspace.add(
        FOLDER + EXTENSION + "patches: [{if: cuda >= 13, then: new.patch}]", links_torch=True
    )
    plan = builds(workspace, capsys)
    patches = {
        (
            build["cuda"][:2],
            sum(
                name.endswith(".patch")
                for name in plan["repositories"][build["source"]]["local_files"]
            ),
        )
        for build in plan["builds"].values()
    }
    assert patches == {("12", 0), ("13", 1)}


def test_an_extension_gets_the_sms_of_its_list_that_the_line_knows(workspace, capsys):
    workspace.add(FOLDER + EXTENSION + "    arch_list: 10.0a 11.0a\n", links_torch=True)
    lists = {
        b["cuda"]: b["extensions"][0]["arch_list"]
        for b in builds(workspace, capsys)["builds"].values()
    }
    assert (lists["12.8"], lists["13.0"]) == (["10.0a"], ["10.0a", "11.0a"])
    (cell,) = workspace.plan(platform="linux", cuda=12.6, torch=2.9, python=3.12)
    assert statuses([cell]) == {("excluded", "CUDA 12.6 has no sm of demo._C's list")}


def test_a_sibling_is_pinned_and_limits_the_cells(workspace, capsys):
    workspace.add(FOLDER + EXTENSION + "min_pytorch: 2.13", name="base", links_torch=True)
    workspace.add(FOLDER + EXTENSION + "siblings: [Base]", links_torch=True)
    workspace.add(FOLDER + EXTENSION + "siblings: [base]", name="plain")
    pins = {wheel["target"]: wheel["requirements"] for wheel in builds(workspace, capsys)["wheels"]}
    assert pins["demo_cu130torch2.13_cp312_linux_x86_64"] == [
        "torch==2.13.*",
        "base==1.0+cu130torch2.13",
    ]
    assert pins["plain_cu130_cp312_linux_x86_64"] == ["base==1.0"]
    cells = workspace.plan(package="demo", platform="linux", cuda=13.0, torch=2.12, python=3.12)
    assert statuses(cells) == {("excluded", "its sibling base has no wheel for the cell")}


def test_cudnn_brings_its_headers_and_its_search_path(workspace, capsys):
    workspace.add(FOLDER + EXTENSION + "    libraries: [cudnn]", links_torch=True)
    plan = builds(workspace, capsys)
    build = plan["builds"]["demo_cu130torch2.13_linux_x86_64"]
    (repository,), (extension,) = build["site"]["repositories"], build["extensions"]
    assert plan["repositories"][repository]["arguments"][2:] == ["nvidia-cudnn-cu13==9.*"]
    assert extension["include_dirs"] == ["{site}/nvidia/cudnn/include"]
    assert extension["search_paths"][-1] == "$ORIGIN/../nvidia/cudnn/lib"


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
