"""Fetching sources, from loopback and from this machine."""

import email

import pytest
from making import EXTENSION, FOLDER, commit, publish, read, sdist, write

from wheelmatrix.bazel import __main__ as bazel
from wheelmatrix.sources import fetch

PKG_INFO = """Metadata-Version: 2.4
Name: demo
Version: 1.0
Summary: Démo
License-Expression: MIT
License-File: legal/TERMS
Requires-Dist: numpy
Requires-Dist: pytest; extra == "test"
Dynamic: summary

A description.
"""
FILES = {
    "a.cu": "one\ntwo\n",
    "lib/demo/__init__.py": "",
    "legal/TERMS": "MIT",
    "PKG-INFO": PKG_INFO,
}
PATCH = "--- a/a.cu\n+++ b/a.cu\n@@ -1,2 +1,2 @@\n one\n-two\n+three\n"


@pytest.fixture
def lay_out(workspace, tmp_path):
    def lay_out(keys):
        workspace.add(keys + EXTENSION, links_torch=True)
        (folder := tmp_path / f"out{len(list(tmp_path.iterdir()))}").mkdir()
        bazel.main("source", str(workspace.folder), str(folder), "demo")
        (folder / "contents.zip").unlink()
        return read(folder)

    return lay_out


def test_every_kind_of_source_gives_the_same_files(lay_out, workspace, pypi, tmp_path):
    digest, package = publish(pypi, FILES), write(workspace.folder / "demo/src", FILES).parent
    (package / "demo.tar.gz").write_bytes(pypi.pages["/demo-1.0.tar.gz"])
    first = commit(tmp_path / "repository", FILES, "v1")
    commit(tmp_path / "repository", {"a.cu": "later"}, "v2")
    expected = lay_out(FOLDER)
    assert {name: expected[f"source/{name}"] for name in FILES} == FILES
    for source in (
        f"pypi: demo-1.0.tar.gz\n  sha256: {digest}",
        f"archive: {pypi.url}/demo-1.0.tar.gz\n  sha256: {digest.upper()}",
        f"archive: demo.tar.gz\n  sha256: {digest}",
        f"git: {(tmp_path / 'repository').as_uri()}\n  commit: {first}",
    ):
        assert lay_out(f"source:\n  {source}\n") == expected


def test_other_bytes_are_refused(lay_out, pypi):
    digest = publish(pypi, FILES)
    publish(pypi, FILES | {"a.cu": "changed"})
    with pytest.raises(SystemExit, match=f"the source's sha256 is .*, not {digest}"):
        lay_out(f"source:\n  pypi: demo-1.0.tar.gz\n  sha256: {digest}\n")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"../../../escaped": ""}, "outside the destination"),
        ({"big": "0" * 5000}, "past the limit"),
    ],
)
def test_an_archive_stays_in_its_folder_and_its_limit(
    lay_out, tmp_path, monkeypatch, files, message
):
    monkeypatch.setattr(fetch, "MAX_BYTES", 4000)
    data, digest = sdist(FILES | files)
    (tmp_path / "bad.tar.gz").write_bytes(data)
    with pytest.raises(SystemExit, match=message):
        lay_out(f"source:\n  archive: {tmp_path}/bad.tar.gz\n  sha256: {digest}\n")
    assert not list(tmp_path.rglob("escaped"))


def test_the_wheel_gets_the_metadata_licence_and_python_files(lay_out, workspace):
    write(workspace.folder / "demo/src", FILES | {"COPYING": "terms", "lib/BUILD": ""})
    points = "entry_points:\n  console_scripts:\n    demo: demo:main\n"
    files = lay_out(FOLDER + points + "dependencies: [scipy>=1]\npython_files:\n  demo: lib/demo\n")
    assert {name for name in files if not name.startswith("source/")} == {
        "payload/demo/__init__.py",
        *(f"dist-info/{name}" for name in ("METADATA", "entry_points.txt")),
        *(f"dist-info/licenses/{name}" for name in ("COPYING", "legal/TERMS")),
    }
    assert "source/lib/BUILD" not in files
    assert files["dist-info/entry_points.txt"] == "[console_scripts]\ndemo = demo:main\n"
    info = email.message_from_string(files["dist-info/METADATA"])
    assert (info["Summary"], info["License-Expression"], info["Dynamic"]) == ("Démo", "MIT", None)
    assert info.get_all("Requires-Dist") == ["scipy>=1", 'pytest; extra == "test"']
    assert info.get_payload() == "A description.\n"


@pytest.mark.parametrize(
    "patch", [PATCH, PATCH.replace("\n", "\r\n"), "diff --git a/a.cu b/a.cu\n" + PATCH]
)
def test_patches_apply_to_a_copy(lay_out, workspace, patch):
    package = write(workspace.folder / "demo/src", FILES).parent
    write(package, {"fix.patch": patch, "extra/version.h": "1"})
    files = lay_out(FOLDER + "patches: [fix.patch]\noverlay: extra\n")
    assert (files["source/a.cu"], files["source/version.h"]) == ("one\nthree\n", "1")
    assert read(package / "src") == FILES


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        ({"a.cu": "other\n"}, "patches: fix.patch\n", "fix.patch does not apply"),
        ({}, "patches: package.yml\n", "package.yml does not apply"),
        ({}, "python_files:\n  demo: demo\n", "python_files: the source has no demo"),
        ({"PKG-INFO": "Version: 0.9\n"}, "", "the source is version 0.9, not 1.0"),
    ],
)
def test_a_source_that_is_not_as_described(lay_out, workspace, files, keys, message):
    write(write(workspace.folder / "demo/src", FILES | files).parent, {"fix.patch": PATCH})
    with pytest.raises(SystemExit, match=message):
        lay_out(FOLDER + keys)
