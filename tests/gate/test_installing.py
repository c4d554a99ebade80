"""What installers refuse, or install wrongly."""

import pytest
from making import WINDOWS, X86, Draft, holding


@pytest.mark.parametrize(
    ("python", "requires", "problem"),
    [
        ("cp312-cp312", ">=3.9", ""),
        ("cp39-abi3", ">=3.12", ""),
        ("cp312-none", "==3.12.*", ""),
        ("py38-none", ">=3.12.20", ""),
        ("cp39-cp39", ">=3.10", "it requires Python >=3.10, but is tagged cp39-cp39"),
        ("cp312-abi3", "<3.12", "it requires Python <3.12"),
        ("py2-none", ">=3", "it requires Python >=3"),
        ("cp312-cp311", "", "no Python takes"),
        ("cp312-cp312m", "", "no Python takes"),
        ("py3-abi3", "", "no Python takes"),
    ],
)
def test_tags_that_no_python_takes(verify, tmp_path, python, requires, problem):
    draft = holding(tmp_path, python=python, metadata=f"Requires-Python: {requires}\n")
    assert problem in verify(draft, faults=["install"] if problem else [])["text"]


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("demo-1.0.data/scripts/run", ""),
        ("demo-1.0.data/data/share/x", ""),
        ("demo-1.0.data/headers/x.h", ""),
        ("demo-1.0.data/nowhere/x", "is in none of the folders"),
        ("demo-1.0.data/x", "is in none of the folders"),
        ("demo-0.9.data/scripts/run", "is not named as the .dist-info folder is"),
        ("demo-1.0.data/purelib/demo/__init__.py", "takes the place of demo/__init__.py"),
        ("demo/./__init__.py", "takes the place of demo/__init__.py"),
        ("demo/__init__.py/x", "is both a file and a folder"),
        ("demo/" + "x" * 256, "more than 255 bytes"),
        ("demo\\x.py", "has a backslash"),
    ],
)
def test_where_a_file_goes(verify, path, problem):
    report = verify(Draft.new({path: b"#"}), faults=["install"] if problem else [])
    assert problem in report["text"]


@pytest.mark.parametrize(
    "name", ["aux.py", "NUL", "com1.tar.gz", "a:b", "what?", "__INIT__.py", "__init__.py."]
)
def test_names_that_only_windows_refuses(verify, tmp_path, name):
    for platform, faults in {X86: [], WINDOWS: ["install"]}.items():
        draft = holding(tmp_path, platform=platform)
        draft.files[f"demo/{name}"] = b"#"
        verify(draft, faults=faults)
    verify(Draft.new({f"demo/{name}": b"#"}), faults=["install"])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[console_scripts]\n  demo = demo:main.run [cli]\nother = tool.cli:main", ""),
        ("[demo.plugins]\nfirst = demo", ""),
        ("[console_scripts]\ndemo = demo", "must be module:function"),
        (
            "[gui_scripts]\ndemo = demo.window:main",
            "imports demo.window, which is not in the wheel",
        ),
        ("[console_scripts]\n../demo = demo:main", "escapes the folder"),
        ("[console_scripts]\ndemo", "installers cannot read it"),
    ],
)
def test_entry_points(verify, text, problem):
    draft = Draft.new({"demo-1.0.dist-info/entry_points.txt": text.encode()})
    assert problem in verify(draft, faults=["install"] if problem else [])["text"]


def test_metadata_that_is_not_utf_8(verify):
    draft = Draft.new()
    draft.files[draft.info("METADATA")] += (
        "Author: Andr\N{LATIN SMALL LETTER E WITH ACUTE}\n".encode("latin-1")
    )
    assert "installers cannot read it" in verify(draft, faults=["metadata"])["text"]
