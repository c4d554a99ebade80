"""`wheelmatrix which`: its commands, typed into an environment beside a hostile PyPI."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from making import PACKAGES, X86, Draft, built, tool
from users import PYTHON, User

from wheelmatrix.publish.catalog import Catalog
from wheelmatrix.toolchain import toolchain

INSTALLERS = ["pip", "uv"]
OLD_INDEX = "tests/gate/index_format_1.tar.xz"  # Commit 7b782a1 wrote it.


@pytest.fixture
def user(site, tmp_path):
    return User(site, tmp_path)


@pytest.fixture
def ask(site, user):
    def ask(words, index="index", status=0):
        return user.types(f"python -m wheelmatrix which {words} --index {site.url}/{index}", status)

    return ask


@pytest.fixture
def publish(site, run, tmp_path):
    """Into a new index, on a host that answers 403 for every folder and missing file."""

    def publish(*wheels, options=()):
        paths = [each.save(tmp_path) if isinstance(each, Draft) else each for each in wheels]
        index = f"bucket/{tmp_path.name}"
        status, output = run("index", *paths, site.root / index, *options)
        assert status == 0, output
        return index

    return publish


def install_torch(user, version, line=None):
    index = f"--index-url {toolchain().pytorch_index}/{line}" if line else ""
    user.types(f"uv pip install torch=={version} {index}")


def test_a_second_index_would_not_do(site, user, publish):
    """Shows that the stand-ins have the traps which the other tests' commands avoid."""
    wheel, channel = built(X86, "cclabel-0.1.0+cu126"), "cu126/torch2.13/"
    user.types(f"pip install cclabel --extra-index-url {site.url}/index/{channel}")
    assert user.has == {"cclabel-99"}
    assert "403" in user.types(f"uv pip install numpy --index {site.url}/{publish(wheel)}", 1)
    user.types(f"uv pip install cclabel==0.1.0+cu126 --index {site.url}/index/{channel}")
    assert user.has == {"cclabel-0.1.0+cu126", "torch-2.99.0"}


@pytest.mark.parametrize("installer", INSTALLERS)
def test_an_empty_environment_gets_the_torch_of_the_line(user, ask, publish, installer):
    wheel = Draft.of(built(X86, "cclabel-0.1.0+cu126"))
    wheel.edit("METADATA", "torch>=2.4", "torch<2.14\nRequires-Dist: numpy")
    user.types(ask(f"CClabel --installer {installer}", publish(wheel)))
    assert user.has == {"cclabel-0.1.0+cu126", "torch-2.13.0+cu126", "numpy-99"}


@pytest.mark.parametrize("installer", INSTALLERS)
def test_torchvision_and_a_pinned_patch_come_with_torch(user, ask, publish, installer):
    wheel = Draft.of(built(X86, "cclabel-0.1.0+cu126"))
    wheel.edit("METADATA", "torch>=2.4", "torch==2.12.0\nRequires-Dist: torchvision")
    user.types(ask(f"cclabel --installer {installer}", publish(wheel)))
    assert user.has == {"cclabel-0.1.0+cu126", "torch-2.12.0+cu126", "torchvision-1+cu126"}


@pytest.mark.parametrize(
    ("version", "line", "expected"),
    [
        ("2.12.0", "cu126", {"cclabel-0.1.0+cu126", "torch-2.12.0+cu126"}),
        ("2.13.0", None, {"cclabel-0.1.0+cu130", "torch-2.13.0"}),
    ],
)
def test_the_installed_torch_chooses_and_stays(user, ask, version, line, expected):
    install_torch(user, version, line)
    (command,) = ask("cclabel --installer uv").splitlines()
    user.types(command)
    assert user.has == expected


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_package_without_torch_takes_its_majors_wheel_and_our_runtime(user, ask, installer):
    install_torch(user, "2.13.0", "cu126")
    user.types(ask(f"pterun-cuda --installer {installer}"))
    ours = {"pterun_cuda-0.1.0+cu128", "pterun-0.1.0"}
    assert user.has == {*ours, "numpy-99", "nvidia_cublas_cu12-99", "torch-2.13.0+cu126"}


def test_the_manuals_commands_for_a_folder_of_wheels(user):
    (command,) = re.findall("^pip install [^`]*", Path("docs/cuda.md").read_text(), re.M)
    user.types(command.replace("bazel-bin/wheels/dist", str(tool("dist", X86))))
    assert user.has == {"pterun_cuda-0.1.0+cu130", "pterun-0.1.0", "numpy-99", "nvidia_cublas-13"}


def test_what_needs_no_torch_gets_none_and_minds_none(user, ask):
    (command,) = ask("pterun-cuda --cuda 13.2").splitlines()
    assert ("pterun_cuda-0.1.0%2Bcu130-" in command, '"torch' in command) == (True, False)
    install_torch(user, "2.99.0")
    assert ask("pterun-cuda") == f"{command}\n"
    assert f"/files/pterun-0.1.0-cp{PYTHON.replace('.', '')}-" in ask("pterun")


@pytest.mark.parametrize(
    ("version", "line", "message"),
    [
        ("2.13.0", "cpu", "it needs a torch with CUDA; uninstall this one"),
        ("2.99.0", None, "has nothing for torch 2.99. The newest that have one: torch 2."),
    ],
)
def test_a_torch_that_does_not_suit_is_not_replaced(user, ask, version, line, message):
    install_torch(user, version, line)
    assert message in ask("cclabel", status=1)


def test_a_wrong_question(user, ask):
    assert "has no cclable; did you mean cclabel?" in ask("cclable", status=2)
    assert 'the "Find your wheel" page' in ask("cclabel", "index/simple/", status=2)
    install_torch(user, "2.13.0")
    assert "the installed torch is for CUDA 13.0" in ask("cclabel --cuda cu126", status=2)


def test_a_requirement_of_ours_is_never_left_to_pypi(ask, publish):
    needs = "Requires-Dist: helper==1.0\nRequires-Dist: old; python_version < '3.9'\n"
    index = publish(
        Draft.new(metadata=needs), Draft.new(name="helper", version="2"), Draft.new(name="old")
    )
    assert "it needs helper==1.0, which has none" in ask("demo", index, status=1)
    publish(Draft.new(name="helper"), Draft.new(version="2rc1"))
    files = [word.split("#")[0].split("/")[-1] for word in ask("demo", index).split()[2:]]
    assert files == ["demo-1.0-py3-none-any.whl", "helper-1.0-py3-none-any.whl"]


@pytest.mark.parametrize("installer", INSTALLERS)
def test_wheels_stored_elsewhere(site, run, user, ask, publish, tmp_path, installer):
    wheel, assets = built(X86, "cclabel-0.1.0+cu126"), f"bucket/assets $({installer})"
    options = f"--files-url={site.url}/{assets}", f"--packages={PACKAGES}"
    index = publish(wheel, options=options)
    assert not list((site.root / index).rglob("*.whl*"))
    (site.root / assets).mkdir()
    install_torch(user, "2.13.0", "cu126")
    command = ask(f"cclabel --installer {installer}", index)

    Draft.of(wheel).edit("METADATA", "labels", "mislabels").save(site.root / assets)
    assert "hash" in user.types(command, status=1).lower()
    shutil.copyfile(wheel, site.root / assets / wheel.name)
    shutil.rmtree(tmp_path / ".cache", ignore_errors=True)
    user.types(command)
    assert "/bucket/assets%20" in user.source_of("cclabel")

    # Its channel leads there too, and it counts as published.
    user.types("uv pip uninstall cclabel")
    shutil.copytree(site.root / index, site.root / tmp_path.name)
    channel = f"{site.url}/{tmp_path.name}/cu126/torch2.13/"
    user.types(f"{command.split(' install')[0]} install cclabel --index-url {channel}")
    assert "cclabel-0.1.0+cu126" in user.has
    plan = run("plan", options[1], f"--existing={site.root / index}", "--format=json")[1]
    assert {cell["wheel"] for cell in json.loads(plan) if cell["status"] == "exists"} == {
        wheel.name
    }
    assert run("index", wheel, site.root / index)[1].endswith("0 added, 1 already there\n")


def test_an_index_of_format_1_opens_whole_and_can_be_updated(site, run, user, ask, tmp_path):
    with tarfile.open(OLD_INDEX) as archive:
        archive.extractall(site.root / "old", filter="data")
    index = site.root / "old" / "index"
    stored = json.loads((index / "catalog.json").read_text())
    links = {page: page.read_text() for page in index.glob("*/**/index.html")}
    assert (stored["format"], len(stored["wheels"])) == (1, 3)
    user.types(before := ask("demo --installer uv", "old/index"))
    assert user.has == {"demo-1.0", "helper-1.0"}

    lost = index / "files" / "helper-1.0-py3-none-any.whl"
    kept, new = lost.rename(tmp_path / lost.name), Draft.new(name="later").save(tmp_path)
    status, output = run("index", new, index)
    assert (status, "so add it again" in output) == (2, True)
    assert json.loads((index / "catalog.json").read_text()) == stored
    assert run("index", new, kept, index)[0] == 0

    catalog = Catalog.read(index)
    assert set(catalog.wheels) == {*stored["wheels"], new.name}
    for name, old in stored["wheels"].items():
        entry = vars(catalog.wheels[name])
        assert set(old.pop("cells")) <= set(entry["cells"])
        assert bool(old.pop("gpus")) == bool(entry["device_code"])
        assert old.items() <= entry.items()
    assert catalog.reasons["cclabel"] == stored["reasons"]["cclabel"]
    cclabel = next(entry for name, entry in catalog.wheels.items() if "cclabel" in name)
    assert cclabel.device_code == "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90 compute_90"
    for page, text in links.items():
        assert set(text.splitlines()) <= set(page.read_text().splitlines())
    assert ask("demo --installer uv", "old/index") == before
