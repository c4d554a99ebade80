"""plan --builds-per-job."""

import json


def jobs_of(workspace, *options):
    return json.loads(workspace.run("plan", "--format=github", *options))["include"]


def test_each_wheel_is_in_one_job_with_the_others_of_its_build(workspace):
    workspace.add(links_torch=True)
    workspace.add(name="other")
    options = "--cuda=13.0", "--torch=2.9,2.10,2.11,2.12,2.13"
    wheels = {job["target"]: job for job in jobs_of(workspace, *options)}
    jobs = jobs_of(workspace, *options, "--builds-per-job=4")
    assert sorted(target for job in jobs for target in job["targets"].split()) == sorted(wheels)
    builds = {}
    for job in jobs:
        own = [wheels[target] for target in job["targets"].split()]
        assert {wheel["bazel_platform"] for wheel in own} == {job["bazel_platform"]}
        builds[job["name"]] = len({(wheel["package"], wheel["torch"]) for wheel in own})
    assert [builds[f"linux_x86_64-{number}"] for number in (1, 2)] == [4, 2]
    assert len(builds) == len(jobs)


def test_too_many_jobs_or_a_senseless_size(workspace):
    for number in range(9):
        workspace.add(name=f"demo{number}", links_torch=True)
    assert "raise --builds-per-job" in workspace.error("--format=github", "--builds-per-job=1")
    assert "1 or more" in workspace.error("--format=github", "--builds-per-job=0")
    assert "for --format github" in workspace.error("--builds-per-job=2")
