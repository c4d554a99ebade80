"""One wheel for all the cells that a stable ABI serves."""

import json

import pytest
from making import EXTENSION, FOLDER

from wheelmatrix.bazel import __main__ as bazel


def add(workspace, promise):
    workspace.add(f"{FOLDER}{EXTENSION}stable_abi: {{{promise}}}", links_torch=True)


def outcomes(workspace, axis, *options, **filters):
    """A cell's wheel without its name and platform, or else its status."""
    return {
        cell[axis]: cell["wheel"].removeprefix("demo-1.0+").rpartition("-")[0]
        if cell["status"] == "build"
        else cell["status"]
        for cell in workspace.plan(*options, platform="linux_aarch64", cuda="13.0", **filters)
    }


def test_the_pythons_with_a_gil_share_a_wheel_even_without_headers(workspace):
    add(workspace, "python: 3.12")
    assert outcomes(workspace, "python", torch="2.13", python="3.11,3.12,3.14t,3.15") == {
        "3.11": "excluded",
        "3.12": "cu130torch2.13-cp312-abi3",
        "3.14t": "cu130torch2.13-cp314-cp314t",
        "3.15": "cu130torch2.13-cp312-abi3",
    }


def test_the_torches_share_a_wheel_from_the_oldest_that_the_index_has(workspace):
    add(workspace, "torch: 2.10")
    filters, wheel = {"torch": "2.9,2.10,2.11,2.14", "python": "3.12"}, "cu130-cp312-cp312"
    assert list(outcomes(workspace, "torch", **filters).values()) == ["excluded", *[wheel] * 3]
    on_pypi = outcomes(workspace, "torch", "--torch-index=pypi", **filters)
    assert list(on_pypi.values()) == ["excluded", "unbuildable", wheel, wheel]


def test_the_compiler_is_held_to_the_promise(workspace, capsys):
    add(workspace, "python: 3.11, torch: 2.10")
    bazel.main("plan", str(workspace.folder))
    plan = json.loads(capsys.readouterr().out)
    limited, free = (
        wheel
        for wheel in plan["wheels"]
        if (wheel["cuda"], wheel["platform"]) == ("13.2", "linux_x86_64")
    )
    assert (limited["torch"], limited["torch_requirement"]) == ("2.12.1", "torch>=2.12")
    (first,), (second,) = (plan["builds"][w["build"]]["extensions"] for w in (limited, free))
    assert first["defines"] == ["Py_LIMITED_API=0x030B0000", *second["defines"]]
    assert second["defines"] == ["TORCH_TARGET_VERSION=0x020C000000000000"]
    assert "libtorch_python.so" not in first["needed"] + second["needed"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("stable_abi: true", "stable_abi: must be lines of `key: value`"),
        ("stable_abi: {torch: 2.9}", "stable_abi.torch: must be 2.10 or later"),
        ("stable_abi: {python: 3.14t}", "gets its own wheel; write 3.14"),
        ("links_python: false\nstable_abi: {python: 3.12}", "unless links_python is true"),
    ],
)
def test_a_promise_that_cannot_be_kept(workspace, keys, message):
    workspace.add(keys, links_torch=True)
    assert message in workspace.error()
