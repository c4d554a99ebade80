"""What a release depends on, and which jobs of the GitHub workflow may write."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

WORKFLOW = yaml.safe_load(Path(".github/workflows/wheels.yml").read_text())
JOBS = WORKFLOW["jobs"]


def jobs_before(name):
    needs = JOBS[name].get("needs", [])
    needs = {needs} if isinstance(needs, str) else set(needs)
    return needs.union(*map(jobs_before, needs))


def test_publishing_waits_for_all_tests():
    assert jobs_before("publish") == {"build", "checks", "test"}
    assert {"run": ".ci/run"} in JOBS["checks"]["steps"]


def test_what_can_write_is_a_secret_of_an_environment():
    environments = {
        (secret, job.get("environment"))
        for job in JOBS.values()
        for secret in re.findall(r"secrets\.(\w+)", str(job))
    }
    assert environments == {
        ("INDEX_DEPLOY_KEY", "release"),
        ("REMOTE_CACHE_READ", None),
        ("REMOTE_CACHE_WRITE", "cache"),
    }
    assert WORKFLOW["permissions"] == {"contents": "read"}
    assert not any("permissions" in job for job in JOBS.values())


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
def test_a_release_is_built_cold_and_a_pull_request_only_reads(ref_type, cache_options, tmp_path):
    (tmp_path / "bazelw").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "bazelw").chmod(0o755)
    (script,) = (step["run"] for step in JOBS["build"]["steps"] if "run" in step)
    settings = {"GITHUB_REF_TYPE": ref_type, "PLATFORM": "P", "CACHE": "C", "AUTHORIZATION": "A"}
    commands = subprocess.check_output(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | settings, text=True
    )
    assert commands.splitlines() == [
        f"{verb} //wheels:all --platforms=//platforms:P{cache_options}"
        for verb in ("build", "test")
    ]
