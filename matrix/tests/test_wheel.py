"""The pure wheel."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from making import write


@pytest.fixture(scope="module")
def wheelmatrix(tmp_path_factory):
    wheel, site = Path(os.environ["WHEEL"]), tmp_path_factory.mktemp("site")
    assert wheel.name.endswith("-py3-none-any.whl")
    install = ["install", "--isolated", "--no-index", "--no-deps", f"--target={site}", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    def run(*arguments, status=0):
        command = [sys.executable, site / "bin" / "wheelmatrix", *arguments]
        environment = {"PYTHONPATH": f"{site}:{Path(yaml.__file__).parents[1]}"}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    return run


def test_init_writes_a_workflow_without_pteruns_own_jobs(wheelmatrix, tmp_path):
    wheelmatrix("init", tmp_path)
    text = (tmp_path / ".github/workflows/wheels.yml").read_text()
    jobs = yaml.safe_load(text)["jobs"]
    assert list(jobs) == ["plan", "fill-cache", "build", "publish", "deploy"]
    assert jobs["publish"]["needs"] == ["build", "plan"]
    assert "pterun" not in text.replace("@pterun//", "")
    assert os.access(tmp_path / "bazelw", os.X_OK)


def test_init_again_replaces_only_its_own_copy(wheelmatrix, tmp_path):
    wheelmatrix("init", tmp_path)
    mine, stale = tmp_path / ".bazelrc", tmp_path / "third_party/pterun/stale.bzl"
    for path in (mine, stale):
        path.write_text("mine")
    assert f"kept {mine}" in wheelmatrix("init", tmp_path)
    assert (mine.read_text(), stale.exists()) == ("mine", False)
    stale.with_name("WRITTEN_BY_WHEELMATRIX").rename(stale)
    assert "is not wheelmatrix's copy" in wheelmatrix("init", tmp_path, status=2)
    assert stale.exists()


@pytest.mark.parametrize(("text", "lines"), [("", 7), ("cuda: [13.0]\n", 1)])
def test_defaults_hold_only_what_differs(wheelmatrix, tmp_path, text, lines):
    wheelmatrix("init", tmp_path)
    with (tmp_path / "wheels/_defaults.yml").open("a") as file:
        file.write(text)
    write(tmp_path, {"wheels/demo/package.yml": "name: demo\nversion: 1"})
    cells = json.loads(wheelmatrix("plan", "--format=json", f"--packages={tmp_path}/wheels"))
    assert len({cell["cuda"] for cell in cells}) == lines
    assert {cell["platform"] for cell in cells} == {"linux", "windows"}


def test_its_command_plans_this_repositorys_packages(wheelmatrix):
    built = [
        cell
        for cell in json.loads(wheelmatrix("plan", "--format=json"))
        if cell["status"] == "build"
    ]
    assert sum(cell["package"] == "cclabel" for cell in built) == 583
    assert len({cell["wheel"] for cell in built if cell["package"] == "pterun"}) == 19
    assert len({cell["wheel"] for cell in built if cell["package"] == "pterun-cuda"}) == 6
