"""The gate on a wheel's zip file and its dist-info folder."""

import random
import zipfile

import pytest
from making import X86, Draft, built, holding


def test_a_sound_wheel_passes_however_its_name_is_spelled(verify, tmp_path):
    verify(Draft.new())
    draft = Draft.new(name="My_demo", python="py2.py3-none").edit("METADATA", "My_demo", "my.Demo")
    draft.edit("WHEEL", "Tag: py2.py3-none-any\n", "Tag: py2-none-any\r\nTag: py3-none-any\r\n")
    verify(draft.save(tmp_path, record=draft.record().replace("\n", "\r\n")))


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("METADATA", "1.0", "1.1", "METADATA: has version '1.1', but the file name has 1.0"),
        ("METADATA", "demo", "other", "names 'other', but the file name has demo"),
        ("METADATA", "Name", "Requires-Dist: torch>>2\nName", "installers cannot read it"),
        ("METADATA", "Name", "Requires-Python: 3.10+\nName", "installers cannot read it"),
        ("WHEEL", "Version: 1.0", "Version: 1.x", "its Wheel-Version is not 1.x"),
        ("WHEEL", "py3", "cp312", "has the tags ['cp312-none-any'], but the file name has"),
        ("WHEEL", "Tag: py3-none-any", "Tag: py3", "has the tags ['py3']"),
        ("WHEEL", "Version: 1.0", "Version: 2.0", "its Wheel-Version is not 1.x"),
    ],
)
def test_metadata_that_disagrees(verify, file, old, new, message):
    assert message in verify(Draft.new().edit(file, old, new), faults=["metadata"])["text"]


def test_metadata_without_its_version(verify):
    verify(Draft.new().edit("METADATA", "Metadata-Version: 2.1\n", ""), untidy=["metadata"])


def test_a_wheel_that_was_only_renamed(verify, tmp_path):
    path = Draft.new().save(tmp_path, name="demo-1.0+cpu-py3-none-any.whl")
    assert "demo-1.0.dist-info: has version '1.0'" in verify(path, faults=["metadata"])["text"]


def test_two_dist_info_folders(verify):
    draft = Draft.new({"demo-0.9.dist-info/METADATA": b""})
    assert "must have one .dist-info folder" in verify(draft, faults=["metadata"])["text"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1:], "demo/__init__.py: is in the wheel, but not in RECORD"),
        (lambda rows: ["gone.py,,", *rows], "gone.py: is in RECORD, but not in the wheel"),
        (lambda rows: [rows[0].replace("=4", "=5"), *rows[1:]], "its sha256 is not the one"),
        (lambda rows: [rows[0] + "1", *rows[1:]], "has 0 bytes, but RECORD says 01"),
        (lambda rows: ["demo/__init__.py,md5=x,0", *rows[1:]], "no sha256 or better"),
        (lambda rows: ["a,b", *rows], "has a row of 2 fields"),
    ],
)
def test_a_wrong_record(verify, tmp_path, change, message):
    draft = Draft.new()
    path = draft.save(tmp_path, record="\n".join(change(draft.record().splitlines())))
    assert message in verify(path, faults=["record"])["text"]


def test_a_platform_wheel_with_no_native_code(verify):
    assert "no native code" in verify(Draft.new(platform=X86), faults=["purelib"])["text"]
    headers = {"demo/include/demo.h": b""}
    verify(Draft.new(headers, X86), untidy=["purelib"])
    verify(Draft.new(headers, X86, python="cp312-cp312"), faults=["purelib"])


def test_a_tag_that_was_only_changed_in_the_file_name(verify, tmp_path):
    for built_as in ("linux_x86_64", "any"):
        draft = holding(tmp_path).edit("WHEEL", "manylinux_2_28_x86_64", built_as)
        verify(draft, untidy=["metadata"])


@pytest.mark.parametrize("name", ["../up.py", "demo/../../up.py", "/up.py", "C:up.py", "..\\up.py"])
def test_a_file_that_escapes(verify, name):
    assert "escapes the folder" in verify(Draft.new({name: b""}), faults=["archive"])["text"]


def test_a_name_that_is_there_twice(verify, tmp_path):
    path = Draft.new().save(tmp_path)
    with zipfile.ZipFile(path, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("demo/__init__.py", "other")
    assert "is in the archive 2 times" in verify(path, faults=["archive"])["text"]


def test_an_archive_that_expands_too_far_is_not_read(verify, tmp_path, monkeypatch):
    path = Draft.new({"zeros": bytes(300 << 20)}).save(tmp_path)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    assert "past its limit of 256 MiB" in verify(path, unchecked=["archive"])["text"]


def test_what_cannot_be_checked_never_passes(verify, tmp_path):
    path = Draft.new().save(tmp_path)
    path.write_bytes(path.read_bytes()[:-30])
    for wheel in (path, tmp_path / "gone-1-py3-none-any.whl", tmp_path / "demo.zip"):
        verify(wheel, unchecked=["archive"])
    verify(Draft.new(platform="macosx_14_0_arm64"), unchecked=["machine"])
    verify(Draft.new({"demo/libx.so": b"version https"}), unchecked=["binary"])


def test_damage_gives_a_verdict_and_never_a_pass_for_other_contents(run, tmp_path):
    source, generator = built(X86, "cclabel-0.1.0+cu124"), random.Random(0)
    for _ in range(60):
        data = bytearray(source.read_bytes())
        # The directory is at the end.
        data[-generator.randrange(1, generator.choice((1500, len(data))))] ^= (
            1 << generator.randrange(8)
        )
        (path := tmp_path / source.name).write_bytes(data)
        status, _ = run("verify", path)
        assert status in (1, 2) or Draft.of(path).files == Draft.of(source).files


def test_the_text_report_and_the_status_of_several(run, tmp_path):
    good, bad = Draft.new().save(tmp_path), Draft.new({"../\x1b\n": b""}, name="bad").save(tmp_path)
    missing = tmp_path / "gone-1-py3-none-any.whl"
    assert [run("verify", good, *rest)[0] for rest in ([], [missing], [missing, bad])] == [0, 2, 1]
    assert run("verify", tmp_path)[1].splitlines() == [
        "bad-1.0-py3-none-any.whl: FAILED",
        "  fault [archive] ../\\x1b\\n: escapes the folder that the wheel is installed in",
        "demo-1.0-py3-none-any.whl: ok",
    ]
    (empty := tmp_path / "empty").mkdir()
    assert run("verify", empty) == (2, f"wheelmatrix: there are no wheels in {empty}\n")
