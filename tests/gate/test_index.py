"""What the index holds, how it changes, and what real installers take from it."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote

import pytest
from making import ARM, PACKAGES, TAGS, WINDOWS, X86, Draft, built, tool

from wheelmatrix.settings import RELEASES_FILE, locate

COMMAND = [sys.executable, "-m", "wheelmatrix", "index"]
UV_PLATFORMS = {X86: "x86_64-manylinux_2_28", ARM: "aarch64-manylinux_2_28", WINDOWS: "windows"}


def listed(index, page):
    path = index / page / "index.json"
    return [file["filename"] for file in json.loads(path.read_text())["files"]]


def snapshot(index):
    files = (path for path in index.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(index): path.read_bytes() for path in files}


def assert_whole(index):
    """Every link of every page leads to what it says."""
    for page in index.glob("*/**/index.html"):
        assert page.read_text().endswith("</html>\n")
        for href, digest in re.findall(r'href="([^"#]*)(?:#sha256=(\w+))?', page.read_text()):
            target = page.parent / unquote(href)
            if digest:
                assert hashlib.sha256(target.read_bytes()).hexdigest() == digest
            assert (
                target.with_name(f"{target.name}.metadata") if digest else target / "index.html"
            ).exists()
    for page in index.rglob("*.json"):
        assert json.loads(page.read_text())


def test_each_channel_has_just_its_wheels_and_each_is_stored_once(site):
    index = site.root / "index"
    assert_whole(index)
    assert len(list(index.rglob("*.whl"))) == len(list(index.glob("files/*.whl"))) == 46
    names = [built(platform, "cclabel-0.1.0+cu130").name for platform in (ARM, X86, WINDOWS)]
    assert (
        listed(index, "cu130/torch2.13/cclabel") == names == listed(index, "cu130/torch2.9/cclabel")
    )
    assert len(listed(index, "cu130/torch2.13/pterun")) == 19
    assert not any("aarch64" in name for name in listed(index, "cu124/torch2.6/cclabel"))
    assert len(listed(index, "simple/cclabel")) == 20
    assert len(listed(index, "simple/pterun-cuda")) == 6
    assert not (index / "cu130" / "torch2.4").exists()


def test_a_wheel_without_torch_serves_the_lines_of_its_major_that_have_none(site):
    for channel, line in {"cu126": "cu128", "cu129": "cu128", "cu132": "cu130"}.items():
        names = listed(site.root / "index", f"{channel}/torch2.13/pterun-cuda")
        assert {name.split("-")[1] for name in names} == {f"0.1.0+{line}"}


@pytest.mark.parametrize(
    "url",
    ["", "assets/", "s3://bucket", "http://[", "http://me:secret@host/", "http://host/?secret"],
)
def test_wheels_are_stored_only_at_a_plain_address(run, tmp_path, url):
    status, output = run("index", Draft.new().save(tmp_path), tmp_path / "out", "--files-url", url)
    assert (status, "--files-url" in output, "secret" in output) == (2, True, False)
    assert not (tmp_path / "out").exists()


def test_a_wheel_can_move_out_of_the_folder(run, tmp_path):
    wheel = Draft.new().save(tmp_path)
    run("index", wheel, index := tmp_path / "index")
    moved = (index / "files").rename(tmp_path / "moved")
    assert run("index", moved, index, "--files-url=http://127.0.0.1/assets")[0] == 0
    (file,) = json.loads((index / "simple/demo/index.json").read_text())["files"]
    assert (file["url"], file["core-metadata"]) == (f"http://127.0.0.1/assets/{wheel.name}", False)
    changed = Draft.new({"demo/more.py": b""}).save(tmp_path / "changed")
    assert "already published with other bytes" in run("index", changed, index)[1]


def test_a_link_has_its_hashes_its_pythons_and_no_plus_sign(site):
    index, wheel = site.root / "index", built(X86, "cclabel-0.1.0+cu130")
    draft = Draft.of(wheel)
    metadata = draft.files[draft.info("METADATA")]
    assert (index / "files" / f"{wheel.name}.metadata").read_bytes() == metadata
    own, inner = (hashlib.sha256(data).hexdigest() for data in (wheel.read_bytes(), metadata))
    url = f"../../../files/{wheel.name.replace('+', '%2B')}"
    assert (
        f'<a href="{url}#sha256={own}" data-requires-python="&gt;=3.10" '
        f'data-core-metadata="sha256={inner}" data-dist-info-metadata="sha256={inner}">'
        f"{wheel.name}</a>"
    ) in (index / "cu130/torch2.13/cclabel/index.html").read_text()
    page = json.loads((index / "cu130/torch2.13/cclabel/index.json").read_text())
    assert (page["meta"], page["versions"]) == ({"api-version": "1.1"}, ["0.1.0+cu130"])
    assert page["files"][1] == {
        "filename": wheel.name,
        "url": url,
        "hashes": {"sha256": own},
        "core-metadata": {"sha256": inner},
        "requires-python": ">=3.10",
        "size": wheel.stat().st_size,
    }


@pytest.mark.parametrize("serves_json", [False, True])
@pytest.mark.parametrize("platform", TAGS)
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installer_gets_the_right_files(
    site, tmp_path, monkeypatch, installer, platform, serves_json
):
    monkeypatch.setattr(site, "serves_json", serves_json)
    line, torch, python = ("126", "2.9", "3.10") if serves_json else ("130", "2.13", "3.13")
    command = {
        "pip": [sys.executable, "-m", "pip", "install", "--isolated",
                f"--platform={TAGS[platform]}"],
        "uv": [tool("UV"), "pip", "install", "--no-config", f"--python={sys.executable}",
               f"--python-platform={UV_PLATFORMS[platform]}"],
    }[installer]  # fmt: skip
    command += ["--no-deps", "--no-cache-dir", f"--python-version={python}", f"--target={tmp_path}"]
    command += [f"--index-url={site.url}/index/cu{line}/torch{torch}/", "cclabel", "pterun"]
    site.requested.clear()
    subprocess.run(command, check=True, env=os.environ | {"HOME": str(tmp_path)})
    wanted = f"cclabel-0.1.0+cu{line}", f"pterun-0.1.0-cp{python.replace('.', '')}"
    for wheel in (built(platform, start) for start in wanted):
        for name, data in Draft.of(wheel).files.items():
            assert (tmp_path / name).read_bytes() == data
    assert installer == "uv" or any(path.endswith(".whl.metadata") for path in site.requested)


def test_plan_finds_what_is_published(site, run, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    options = f"--packages={PACKAGES}", f"--existing={site.url}/index/simple/", "--format=github"
    assert json.loads(run("plan", *options)[1]) == {"include": []}


def test_a_wheel_is_listed_only_for_the_torches_that_it_admits(run, tmp_path):
    wheel = built(X86, "cclabel-0.1.0+cu130")
    Draft.of(wheel).edit("METADATA", ">=2.4", ">=2.12,<2.14").save(tmp_path)
    linked = Draft.of(wheel).relabel("0.1.0+cu130", "0.2+cu130torch2.10")
    linked.edit("METADATA", ">=2.4", "==2.10.*").save(tmp_path)
    index = tmp_path / "index"
    assert run("index", tmp_path, index)[0] == 0
    found = {
        str(page.parent.relative_to(index)): [name.split("-")[1] for name in listed(index, page)]
        for page in index.glob("cu*/*/cclabel")
    }
    assert found == {
        "cu130/torch2.10": ["0.2+cu130torch2.10"],
        "cu130/torch2.12": ["0.1.0+cu130"],
        "cu130/torch2.13": ["0.1.0+cu130"],
    }


def test_a_wheel_without_cuda_is_where_its_requirements_allow(run, tmp_path):
    Draft.new(metadata="Requires-Dist: torch<2.5\n").save(tmp_path)
    old = Draft.new(name="old", metadata="Requires-Python: <3.9\n").save(tmp_path)
    index = tmp_path / "index"
    assert (
        f"{old.name} serves no cell, so only simple/ lists it" in run("index", tmp_path, index)[1]
    )
    pages = {str(page.parent.relative_to(index)) for page in index.glob("cu*/*/*/index.html")}
    assert pages == {"cu124/torch2.4/demo"}


def test_updates_add_up_and_touch_only_what_changes(run, tmp_path):
    wheels = [
        built(X86, "cclabel-0.1.0+cu130"),
        built(ARM, "cclabel-0.1.0+cu132"),
        Draft.new().save(tmp_path),
    ]
    at_once, in_turn = tmp_path / "at_once", tmp_path / "in_turn"
    run("index", *wheels, at_once)
    run("index", wheels[0], in_turn)
    page = in_turn / "cu130/torch2.13/cclabel/index.html"
    before = page.stat().st_ino
    assert run("index", wheels[1], in_turn)[1].endswith("1 added, 0 already there\n")
    assert page.stat().st_ino == before
    assert run("index", *wheels[::-1], in_turn)[1].endswith("1 added, 2 already there\n")
    assert snapshot(in_turn) == snapshot(at_once)


def test_a_new_torch_gets_the_old_wheels_and_an_old_one_keeps_them(run, tmp_path):
    packages, index = tmp_path / "packages", tmp_path / "index"
    shutil.copytree(PACKAGES, packages)
    run("index", built(X86, "cclabel-0.1.0+cu130"), index, "--packages", packages)
    (packages / "cclabel" / "package.yml").write_text(
        (PACKAGES / "cclabel" / "package.yml").read_text() + "min_pytorch: 2.14\n"
    )
    releases = locate(RELEASES_FILE, None).read_text()
    (packages / RELEASES_FILE).write_text(re.sub(r"\b2\.13\.", "2.19.", releases))
    assert run("index", Draft.new().save(tmp_path), index, "--packages", packages)[0] == 0
    assert (
        listed(index, "cu130/torch2.19/cclabel") == listed(index, "cu130/torch2.13/cclabel") != []
    )


def test_what_is_refused_changes_nothing(run, tmp_path):
    index = tmp_path / "index"
    run("index", Draft.new().save(tmp_path), index)
    before, fine = snapshot(index), Draft.new(name="fine").save(tmp_path)
    changed = Draft.new({"demo/more.py": b""})
    for wheel, status, message in [
        (changed.save(tmp_path / "a"), 1, "is already published with other bytes"),
        (changed.save(tmp_path / "b", name="Demo-1.0.0-py3-none-any.whl"), 1, "with other bytes"),
        (Draft.new(name="empty", platform=X86).save(tmp_path), 1, "no native code"),
        (Draft.new({"a/b": b"", "a": b""}, name="clash").save(tmp_path), 1, "a file and a folder"),
        (Draft.new(name="mac", platform="macosx_14_0_arm64").save(tmp_path), 2, "no rules"),
        (tmp_path / "gone-1-py3-none-any.whl", 2, "No such file"),
    ]:
        actual, output = run("index", fine, wheel, index)
        assert (actual, message in output, snapshot(index)) == (status, True, before)
    assert run("index", changed.save(tmp_path / "a"), index, "--skip-existing")[0] == 0
    assert snapshot(index) == before


def test_an_untidy_wheel_is_published_unless_that_is_refused(run, tmp_path):
    wheel = Draft.new({"demo/demo.h": b""}, X86).save(tmp_path)
    assert run("index", wheel, tmp_path / "index", "--strict")[0] == 1
    assert run("index", wheel, tmp_path / "index")[0] == 0
    assert listed(tmp_path / "index", "simple/demo") == [wheel.name]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("index.html", "mine", "would be overwritten"),
        ("catalog.json", '{"format": 3}', "has format 3; upgrade wheelmatrix"),
        ("catalog.json", '{"form', "is damaged, so nothing was changed"),
    ],
)
def test_a_folder_that_is_not_understood_is_left_alone(run, tmp_path, name, text, message):
    (index := tmp_path / "index").mkdir()
    (index / name).write_text(text)
    status, output = run("index", Draft.new().save(tmp_path), index)
    assert (status, message in output, list(snapshot(index).values())) == (2, True, [text.encode()])


_KILLED_AT = """
import itertools, os, signal, sys
from wheelmatrix import cli
renames = itertools.count()
def hook(event, _):
    if event == "os.rename" and next(renames) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
cli.main(["index", *sys.argv[2:]])
"""


@pytest.mark.parametrize("renames", [0, 1, 2, 3, 4, 5, 6, 40])
def test_killed_half_way_it_is_whole_and_can_be_finished(run, tmp_path, renames):
    old, new = Draft.new().save(tmp_path), Draft.new(name="later").save(tmp_path)
    run("index", old, new, expected := tmp_path / "expected")
    run("index", old, index := tmp_path / "index")
    command = [sys.executable, "-c", _KILLED_AT, str(renames), new, index]
    assert subprocess.run(command).returncode == -9
    assert_whole(index)
    assert listed(index, "simple/demo") == [old.name]
    assert run("index", new, index)[0] == 0
    assert snapshot(index) == snapshot(expected)


def test_several_at_once_lose_nothing_and_one_of_two_rivals_wins(tmp_path):
    drafts = [Draft.new(version=v) for v in "123"] + [Draft.new({"x.py": b""}, version="3")]
    index = tmp_path / "index"
    wheels = [draft.save(tmp_path / str(i)) for i, draft in enumerate(drafts)]
    processes = [subprocess.Popen([*COMMAND, wheel, index]) for wheel in wheels]
    assert sorted(process.wait() for process in processes) == [0, 0, 0, 1]
    assert_whole(index)
    assert listed(index, "simple/demo") == [wheel.name for wheel in wheels[:3]]
