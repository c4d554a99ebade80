"""What a release depends on, and which jobs of the GitHub workflow may write."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from wheel.wheelfile import WheelFile

WORKFLOW = yaml.safe_load(Path(".github/workflows/wheels.yml").read_text())
JOBS = WORKFLOW["jobs"]


class Runner:
    """Runs a job's script in a folder, with the real wheelmatrix and git."""

    def __init__(self, folder):
        self.folder = folder
        self.program("wheelmatrix", f'exec "{sys.executable}" -m wheelmatrix "$@"')

    def program(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def package(self, text):
        (folder := self.folder / "wheels" / "demo").mkdir(parents=True)
        (folder / "package.yml").write_text(f"name: demo\nversion: 1.0\n{text}\n")

    def shell(self, script, status=0, **settings):
        own = {"HOME": self.folder, "PATH": f"{self.folder}:{os.defpath}"}
        environment = {**own, "PYTHONPATH": os.pathsep.join(sys.path), **settings}
        environment["PYTHONPYCACHEPREFIX"] = self.folder.parent / "bytecode"
        command = ["bash", "-eo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True)
        assert done.returncode == status, done.stderr
        return done.stdout.decode()

    def step(self, job, status=0, number=0, **settings):
        step = [step for step in JOBS[job]["steps"] if "name" in step][number]
        assert all(name in step["env"] or name.startswith("GITHUB_") for name in settings)
        return self.shell(step["run"], status, **settings)


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


def jobs_before(name):
    needs = JOBS[name].get("needs", [])
    needs = {needs} if isinstance(needs, str) else set(needs)
    return needs.union(*map(jobs_before, needs))


def test_publishing_waits_for_all_tests():
    assert jobs_before("publish") == {"build", "checks", "plan", "test"}
    assert "publish" in jobs_before("deploy")
    # Any other condition could run a job after one that failed.
    assert [JOBS[name].get("if") for name in ("publish", "deploy")] == [
        "github.ref_type == 'tag'",
        None,
    ]
    assert {"run": ".ci/run"} in JOBS["checks"]["steps"]


def test_what_can_write_is_a_secret_of_an_environment():
    environments = {
        (secret, job.get("environment"))
        for job in JOBS.values()
        for secret in re.findall(r"secrets\.(\w+)", str(job))
    }
    assert environments == {
        ("ASSETS_TOKEN", "release"),
        ("INDEX_DEPLOY_KEY", "release"),
        ("REMOTE_CACHE_READ", None),
        ("REMOTE_CACHE_WRITE", "cache"),
    }
    assert WORKFLOW["permissions"] == {"contents": "read"}
    assert [name for name, job in JOBS.items() if "permissions" in job] == ["deploy"]
    deploy = JOBS["deploy"]
    assert deploy["permissions"] == {"contents": "read", "id-token": "write", "pages": "write"}
    assert deploy["environment"]["name"] == "github-pages"
    assert all(step["uses"].startswith("actions/") for step in deploy["steps"])


def test_every_job_has_a_time_limit():
    assert all(job["timeout-minutes"] <= 240 for job in JOBS.values())


def test_no_action_restores_a_cache():
    for step in (step for job in JOBS.values() for step in job["steps"]):
        assert "cache" not in f"{step.get('uses')} {step.get('with')}"


@pytest.mark.parametrize(
    ("ref_type", "cache_options"),
    [
        ("tag", ""),
        ("branch", " --config=remote-cache --remote_cache=C --remote_header=Authorization=A"),
    ],
)
def test_a_release_is_built_cold_and_a_pull_request_only_reads(ref_type, cache_options, runner):
    runner.program("bazelw", 'echo "$@"')
    for name in ("a_dist", "b.dist", "c_dist"):
        (folder := runner.folder / "bazel-bin/wheels" / name).mkdir(parents=True)
        (folder / f"{name[0]}.whl").touch()
    settings = {"PLATFORM": "P", "TARGETS": "a b", "CACHE": "C", "AUTHORIZATION": "A"}
    assert runner.step("build", GITHUB_REF_TYPE=ref_type, **settings).splitlines() == [
        f"{verb} //wheels:a{end} //wheels:b{end} --platforms=@pterun//platforms:P{cache_options}"
        for verb, end in (("build", ".dist"), ("test", "_verify"))
    ]
    assert sorted(os.listdir(runner.folder / "dist")) == ["a.whl", "b.whl"]


def test_a_worker_runs_the_builds_of_its_targets(runner):
    for name in ("python", "wheelmatrix"):
        runner.program(name, 'printf "%s|" "$@"; echo')
    (runner.folder / "tool").mkdir()
    (runner.folder / "tool/w.whl").touch()
    assert runner.step("build", number=1, TARGETS="a b").splitlines() == [
        "-m|pip|install|tool/w.whl[import]|",
        "build|--keep_going|--target|a b|--out|dist|",
    ]
    conditions = [step["if"] for step in JOBS["build"]["steps"] if "name" in step]
    assert conditions == ["${{ !matrix.worker }}", "matrix.worker"]


def test_a_tag_builds_only_what_is_missing_and_fails_if_nothing_is(runner):
    runner.program("bazelw", 'shift 3; exec wheelmatrix "$@"')
    runner.package(
        "links_torch: false\nbuild_matrix: {platforms: [linux], cuda: [12.6, 12.8, 13.0]}"
    )
    (site := runner.folder / "site").mkdir()

    def planned(ref_type, status=0):
        output = runner.folder / "output"
        settings = {"GITHUB_REF_TYPE": ref_type, "BUILDS_PER_JOB": "2", "GITHUB_OUTPUT": output}
        said = runner.step("plan", status, **settings)
        jobs = json.loads(output.read_text().splitlines()[-1].removeprefix("matrix="))["include"]
        return said if status else [re.findall(r"cu(\d+)", job["targets"]) for job in jobs]

    assert planned("tag") == [["126", "128"], ["130"]]
    (site / "demo-1.0+cu128-py3-none-manylinux_2_28_x86_64.whl").touch()
    assert planned("tag") == [["126", "130"]]
    for line in (126, 130):
        (site / f"demo-1.0+cu{line}-py3-none-manylinux_2_28_x86_64.whl").touch()
    assert "no wheel to build" in planned("tag", status=1)
    assert planned("branch") == [["126", "128"], ["130"]]


@pytest.mark.parametrize(
    ("ref_type", "built", "runs"),
    [
        ("tag", "pterun-1-cp314-cp314-win_amd64.whl", True),
        ("tag", "pterun-1-cp314-cp314-manylinux_2_28_aarch64.whl", True),
        ("tag", "pterun-1-cp314-cp314t-win_amd64.whl", False),
        ("branch", "cclabel-1-py3-none-win_amd64.whl", True),
    ],
)
def test_the_suites_run_unless_a_release_lacks_their_wheel(runner, ref_type, built, runs):
    runner.program("python", 'echo "$@"')
    (runner.folder / "dist").mkdir()
    (runner.folder / "dist" / built).touch()
    assert ("-m pytest" in runner.step("test", GITHUB_REF_TYPE=ref_type, PYTHON="3.14")) == runs


def test_pages_are_pushed_only_once_their_wheels_are_uploaded(runner):
    runner.package("cuda: false")
    (runner.folder / "dist").mkdir()
    with WheelFile(runner.folder / "dist" / "tool-1-py3-none-any.whl", "w") as wheel:
        tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        wheel.writestr("tool.py", "")
        wheel.writestr("tool-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tool\nVersion: 1")
        wheel.writestr("tool-1.dist-info/WHEEL", tags)
    runner.shell("git init -q --bare pages; git clone -q pages site")
    settings = {"ASSETS": "o/assets", "RELEASE": "r", "GITHUB_SERVER_URL": "http://127.0.0.1"}

    runner.program("gh", "[ $2 = create ]")
    runner.step("publish", status=1, **settings)
    assert not runner.shell("git -C pages branch")

    runner.shell("rm -rf site; git clone -q pages site")
    runner.program("gh", 'echo "gh $@"; [ $2 != view ]')
    uploads = re.findall("^gh release upload .*", runner.step("publish", **settings), re.M)
    assert uploads == ["gh release upload r --repo o/assets --clobber dist/tool-1-py3-none-any.whl"]
    link = "http://127.0.0.1/o/assets/releases/download/r/tool-1-py3-none-any.whl#sha256="
    assert link in runner.shell("git -C pages show HEAD:simple/tool/index.html")
    assert ".whl" not in runner.shell("git -C pages ls-tree -r HEAD")
    assert "gh release" not in runner.step("publish", **settings)
