"""Cells, their statuses and their wheels."""

import json
from collections import Counter

import pytest
from making import EXTENSION, FOLDER

from wheelmatrix import cli
from wheelmatrix.axes import WINDOWS, parse_python
from wheelmatrix.bazel import __main__ as bazel
from wheelmatrix.releases import torch_arch_list
from wheelmatrix.settings import locate
from wheelmatrix.wheel_name import WheelName


def test_totals(workspace):
    """Of the part of the grid that no refresh adds to."""
    workspace.add()
    torches, pythons = (
        ",".join(f"{a}.{n}" for n in b) for a, b in ((2, range(4, 14)), (3, range(10, 16)))
    )
    past = f"--torch={torches}", f"--python={pythons}"
    cells = workspace.plan(*past)
    assert Counter((cell["platform"], cell["status"]) for cell in cells) == {
        ("linux", "build"): 139,
        ("windows", "build"): 109,
        ("windows", "phantom"): 30,
        ("linux_aarch64", "build"): 116,
        ("linux_aarch64", "phantom"): 17,
        ("linux_aarch64", "excluded"): 6,
    }
    wheels = {(cell["platform"], cell["wheel"]) for cell in cells if cell["wheel"]}
    assert Counter(platform for platform, _ in wheels) == {
        "linux": 6,
        "windows": 6,
        "linux_aarch64": 5,
    }
    assert all(bool(cell["reason"]) == (cell["status"] != "build") for cell in cells)
    assert workspace.run("plan", *past).endswith(
        "Total: 17 wheels to build; 417 cells: 364 build, 47 phantom, 6 excluded\n"
    )


def test_one_cell(workspace):
    workspace.add(name="My.Demo")
    assert workspace.plan(platform="linux_aarch64", cuda="cu130", torch="2.13", python="3.12") == [
        {
            "package": "My.Demo",
            "platform": "linux_aarch64",
            "cuda": "13.0",
            "torch": "2.13.0",
            "python": "3.12",
            "status": "build",
            "reason": None,
            "arch_list": ["8.0", "9.0+PTX", "10.0", "11.0", "12.0+PTX"],
            "wheel": "my_demo-1.0+cu130-py3-none-manylinux_2_28_aarch64.whl",
            "worker": None,
        }
    ]


def test_arm_is_opt_in(workspace):
    workspace.add(matrix="")
    assert {cell["platform"] for cell in workspace.plan()} == {"linux", "windows"}
    assert "only if build_matrix.platforms lists it" in workspace.error("--platform=linux_aarch64")


def test_phantoms_and_exclusions(workspace):
    workspace.add()

    def statuses(**filters):
        return {cell["status"] for cell in workspace.plan(**filters)}

    assert statuses(platform="linux_aarch64", cuda="12.6", torch="2.7,2.8") == {"phantom"}
    assert statuses(platform="windows", cuda="12.9", torch="2.9,2.10,2.11,2.12,2.13") == {"phantom"}
    assert statuses(platform="windows", cuda="12.9", torch="2.8") == {"build"}
    reasons = {cell["reason"] for cell in workspace.plan() if cell["status"] == "excluded"}
    assert reasons == {"CUDA 12.4 is absent from arch_policy_aarch64"}


def test_asking_for_a_phantom(workspace):
    workspace.add()
    assert (
        "torch never shipped CUDA 12.6, torch 2.7.1, Python 3.12 for linux_aarch64; "
        "the nearest real cell is CUDA 12.8, torch 2.7.1, Python 3.12"
    ) in workspace.run(
        "plan", "--platform=linux_aarch64", "--cuda=12.6", "--torch=2.7", "--python=3.12"
    )


def arch_list(workspace, **filters):
    (arches,) = {" ".join(cell["arch_list"]) for cell in workspace.plan(**filters) if cell["wheel"]}
    return arches


def test_volta_follows_torch_and_a_shared_wheel_carries_the_union(workspace):
    modern = "7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX"
    workspace.add(links_torch=True)
    assert arch_list(workspace, platform="linux", cuda="12.8", torch="2.7,2.11") == modern
    assert (
        arch_list(workspace, platform="linux", cuda="12.8", torch="2.8,2.9,2.10") == f"7.0 {modern}"
    )
    assert (
        arch_list(workspace, platform="linux_aarch64", cuda="12.8") == "8.0 9.0+PTX 10.0 12.0+PTX"
    )
    workspace.add()
    assert arch_list(workspace, platform="linux", cuda="12.8", torch="2.7") == f"7.0 {modern}"
    workspace.add("min_pytorch: 2.11")
    assert arch_list(workspace, platform="linux", cuda="12.8") == modern


def test_overrides_stay_on_their_own_side(workspace):
    workspace.add("arch_list: 8.6 8.0\narch_list_by_cuda:\n  13.0: 9.0a 8.9 10.0a")
    assert arch_list(workspace, platform="linux,windows", cuda="12.4,12.8") == "8.0 8.6+PTX"
    assert arch_list(workspace, platform="linux", cuda="13.0") == "8.9+PTX 9.0a 10.0a"
    assert arch_list(workspace, platform="linux_aarch64", cuda="12.6") == "8.0 9.0+PTX"
    workspace.add("arch_list_aarch64: 8.7\narch_list_by_cuda_aarch64: {13.2: 11.0, 12.4: 9.0}")
    assert arch_list(workspace, platform="linux_aarch64", cuda="12.6,13.0") == "8.7+PTX"
    assert arch_list(workspace, platform="linux_aarch64", cuda="13.2") == "11.0+PTX"
    assert (
        arch_list(workspace, platform="linux", cuda="13.2") == "7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX"
    )
    assert not any(cell["wheel"] for cell in workspace.plan(platform="linux_aarch64", cuda="12.4"))


def test_a_new_line_follows_the_exception_that_a_file_makes_for_its_major(workspace):
    workspace.add("arch_list: 7.0 8.0\narch_list_by_cuda: {13.0: 8.0, 13.2: 8.0 9.0}")
    assert arch_list(workspace, platform="linux", cuda="13.4") == "8.0 9.0+PTX"
    workspace.add("arch_list: 8.6\narch_list_by_cuda: {13.2: 9.0}")
    assert arch_list(workspace, platform="linux", cuda="13.4") == "8.6+PTX"


def test_the_newest_torch_on_pypi(workspace):
    workspace.add(links_torch=True)
    cells = workspace.plan("--torch-index=pypi", torch="2.16", cuda="13.2,13.4")
    built = {(c["cuda"], c["platform"], c["python"]) for c in cells if c["status"] == "build"}
    assert built == {("13.2", "linux", "3.15")} | {
        ("13.2", platform, python)
        for platform in ("linux", "linux_aarch64")
        for python in ("3.11", "3.12", "3.13", "3.14", "3.14t")
    }


def test_the_limited_api_has_no_free_threaded_wheel(workspace):
    workspace.add(FOLDER + EXTENSION + "    defines: [Py_LIMITED_API=0x030A0000]")
    cells = workspace.plan(platform="linux", torch="2.16", cuda="13.2", python="3.14,3.14t")
    assert [cell["status"] for cell in cells] == ["build", "excluded"]


def test_linking_torch(workspace):
    workspace.add("min_pytorch: 2.10", links_torch=True)
    linux, windows = workspace.plan(
        platform="linux,windows", cuda="13.0", torch="2.10", python="3.10"
    )
    assert linux["wheel"] == "demo-1.0+cu130torch2.10-cp310-cp310-manylinux_2_28_x86_64.whl"
    assert (windows["status"], "MSVC" in windows["reason"]) == ("unbuildable", True)
    assert {cell["reason"] for cell in workspace.plan(platform="linux", torch="2.9")} == {
        "min_pytorch is 2.10"
    }


def test_no_cuda(workspace):
    workspace.add("cuda: false\nlinks_python: true", matrix="build_matrix:\n  python: 3.10 3.11\n")
    cells = workspace.plan(platform="windows")
    assert {(cell["cuda"], cell["torch"], *cell["arch_list"]) for cell in cells} == {(None, None)}
    assert [cell["wheel"] for cell in cells[:3]] == [
        "demo-1.0-cp310-cp310-win_amd64.whl",
        "demo-1.0-cp311-cp311-win_amd64.whl",
        None,
    ]
    assert "has no cuda axis" in workspace.error("--cuda=12.8")


def test_a_folder_can_have_its_own_inputs(workspace):
    workspace.add(matrix="")
    (workspace.folder / "_defaults.yml").write_text(
        "cuda: cu132\nmin_python: 3.14\nplatforms: linux"
    )
    table = (
        locate("torch_releases.tsv", None).read_text()
        + "13.2\t2.12.2\t3.14\t-\t-\n13.2\t2.12.3\t-\t-\t3.14\n"
    )
    (workspace.folder / "torch_releases.tsv").write_text(table)
    rows = [(cell["torch"], cell["python"]) for cell in workspace.plan(torch="2.12,2.13")]
    assert rows == [
        ("2.12.2", "3.14"),
        *(("2.13.0", p) for p in ("3.14", "3.14t", "3.15", "3.15t")),
    ]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        (["--package=dem"], "no cell matches --package dem; did you mean demo? Known: demo"),
        (["--platform=macos"], "Known: linux, windows, linux_aarch64"),
        (["--cuda=12.8,11.8"], "no cell matches --cuda 11.8;"),
        (["--cuda="], "Known: 12.4, 12.6, 12.8, 12.9, 13.0, 13.2"),
        (["--python=3.1"], "Known: 3.10, 3.11, 3.12, 3.13, 3.14, 3.14t, 3.15"),
        (["--torch=2.1"], "Known: 2.4.1, 2.5.1, 2.6.0, 2.7.1, 2.8.0, 2.9.1, 2.10.0"),
        (["--cuda=12.4", "--torch=2.13"], "no cell matches --torch 2.13 with --cuda 12.4;"),
    ],
)
def test_a_filter_that_matches_nothing(workspace, filters, message):
    workspace.add()
    assert message in workspace.error(*filters)


def test_a_named_package_that_the_filters_leave_out_is_told(workspace, capsys):
    workspace.add()
    workspace.add("cuda: false", name="plain", matrix="")
    command = ["plan", "--packages", str(workspace.folder), "--cuda=12.8"]
    assert cli.main([*command, "--package=demo,plain"]) == 0
    assert capsys.readouterr().err == "wheelmatrix: the other filters leave no cell of plain\n"
    assert cli.main(command) == 0
    assert not capsys.readouterr().err


def test_the_github_matrix_has_a_job_for_each_wheel(workspace):
    workspace.add()
    (line,) = workspace.run("plan", "--format=github").splitlines()
    jobs = json.loads(line)["include"]
    assert len(jobs) == 20
    assert (jobs[-1]["target"], jobs[-1]["bazel_platform"]) == (
        "demo_cu134_linux_aarch64",
        "linux_aarch64",
    )
    workspace.add(name="other", links_torch=True)
    count = len({cell["wheel"] for cell in workspace.plan() if cell["status"] == "build"})
    message = workspace.error("--format=github")
    assert f"{count} wheels are more than GitHub's limit of 256" in message


def test_a_trial_arch_list_replaces_one_packages(workspace, monkeypatch):
    workspace.add(name="My.Demo")
    workspace.add(name="other")
    monkeypatch.setenv("WHEELMATRIX_ARCH_LIST", "my-demo=8.0,9.0")
    lists = {(c["package"], " ".join(c["arch_list"])) for c in workspace.plan() if c["wheel"]}
    assert [arches for name, arches in lists if name == "My.Demo"] == ["8.0 9.0+PTX"]
    assert len(lists) > 2
    monkeypatch.setenv("WHEELMATRIX_ARCH_LIST", "9.0")
    assert "WHEELMATRIX_ARCH_LIST has '9.0', but takes NAME=8.0,9.0" in workspace.error()


def test_a_python_is_a_version_and_an_abi(workspace):
    workspace.add(matrix="build_matrix:\n  platforms: linux\n", links_torch=True)
    (workspace.folder / "torch_releases.tsv").write_text(
        "cuda\ttorch\tlinux\twindows\tlinux_aarch64\n13.0\t2.13.0\t3.14t 3.14 3.13\t-\t-\n"
    )
    assert [(cell["python"], cell["wheel"].split("-")[2:4]) for cell in workspace.plan()] == [
        ("3.13", ["cp313", "cp313"]),
        ("3.14", ["cp314", "cp314"]),
        ("3.14t", ["cp314", "cp314t"]),
    ]
    (job,) = json.loads(workspace.run("plan", "--format=github", "--python=cp314t"))["include"]
    assert job["target"] == "demo_cu130torch2.13_cp314t_linux_x86_64"
    workspace.add(matrix="build_matrix:\n  python: 3.13t\n")
    assert "unknown Python 3.13t" in workspace.error()


@pytest.mark.parametrize(
    ("tags", "pythons"),
    [
        ("cp314-cp314", ["3.14"]),
        ("cp314-cp314t", ["3.14t"]),
        ("cp312-abi3", ["3.14", "3.15"]),
        ("py3-none", ["3.14", "3.14t", "3.15"]),
    ],
)
def test_which_pythons_take_a_wheel(tags, pythons):
    name = WheelName.parse(f"demo-1.0-{tags}-win_amd64.whl")
    assert [
        p for p in ("3.14", "3.14t", "3.15") if name.runs_on(WINDOWS, parse_python(p))
    ] == pythons


def test_requires_python_names_no_abi(workspace, capsys):
    workspace.add("cuda: false\nlinks_python: true", matrix="build_matrix:\n  python: 3.14t\n")
    bazel.main("plan", str(workspace.folder))
    wheels = json.loads(capsys.readouterr().out)["wheels"]
    assert {(wheel["abi_tag"], wheel["min_python"]) for wheel in wheels} == {("cp314t", "3.14")}


def test_torchs_own_arch_lists():
    assert torch_arch_list("2.13.0", "12.6", "linux_aarch64") == ("8.0", "9.0")
    assert torch_arch_list("2.10", "cu130", "linux")[-1] == "12.0+PTX"
    assert torch_arch_list("2.13", "12.4", "linux") is None
