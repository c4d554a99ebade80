"""`add --update`."""

import pytest
import yaml
from making import read, write

SETUP = """
from glob import glob
from setuptools import setup, Extension
open("demo/version.py", "w").write("{version}")
extension = Extension("demo._C", glob("*.c"), extra_compile_args={flags})
setup(name="demo", version="{version}", packages=["demo"],
      ext_modules=[extension], install_requires={needs})
"""
PATCH = "--- a/a.c\n+++ b/a.c\n@@ -1 +1 @@\n-1.0\n+patched\n"


@pytest.fixture
def release(tmp_path):
    def release(version, sources=("a.c", "b.c"), flags=("-O2",), needs=("numpy",)):
        setup = SETUP.format(version=version, flags=list(flags), needs=list(needs))
        files = {"setup.py": setup, "demo/__init__.py": "", "LICENSE": ""}
        return write(tmp_path / version, files | dict.fromkeys(sources, f"{version}\n"))

    return release


@pytest.fixture
def edited(workspace, release):
    workspace.run("add", release("1.0"))
    path = (
        write(workspace.folder / "demo", {"a.patch": PATCH, "overlay/mine.h": "mine"})
        / "package.yml"
    )
    text = path.read_text().replace("[-O2]", "[-O2, -g]  # For the profiler.")
    text = text.replace("build_matrix:\n", "build_matrix:\n  python: [3.10, 3.11]\n")
    path.write_text(f"{text}\n# Until it is mended.\npatches: [a.patch]\n")
    return path


def test_the_new_version_comes_and_the_edits_stay(workspace, release, edited):
    new = release("1.10", sources=("a.c", "c.c"), flags=("-O3",), needs=())
    output = workspace.run("add", "--update", new)
    text = edited.read_text()
    keys = yaml.load(text, yaml.BaseLoader)
    assert (keys["version"], keys["source"]) == ("1.10", {"folder": "../../1.10"})
    assert keys["extensions"]["demo._C"] == {"sources": ["a.c", "c.c"], "cxx_flags": ["-O3", "-g"]}
    assert (keys["build_matrix"]["python"], keys["patches"]) == (["3.10", "3.11"], ["a.patch"])
    assert "dependencies" not in keys
    assert "# For the profiler." in text
    assert "# Until it is mended." in text
    overlay = read(edited.with_name("overlay"))
    assert (overlay["demo/version.py"], overlay["mine.h"]) == ("1.10", "mine")
    assert "Version: 1.10" in overlay["PKG-INFO"]
    assert "note: a.patch does not apply" in output


def test_what_both_changed_stays_the_users_and_is_named(workspace, release, edited):
    write(edited.parent, {"overlay/demo/version.py": "mine"})
    edited.write_text(edited.read_text().replace("[-O2, -g]", "-O2 -g"))
    output = workspace.run("add", "--update", "--package=demo", release("2.0", flags=["-O3"]))
    assert "changes extensions.demo._C.cxx_flags, and so did you" in output
    assert "changes overlay/demo/version.py, and so did you" in output
    assert "cxx_flags: -O2 -g" in edited.read_text()
    assert read(edited.parent)["overlay/demo/version.py"] == "mine"


def test_a_failure_changes_nothing(workspace, release, edited):
    before = read(workspace.folder)
    broken = write(release("2.0"), {"setup.py": "broken("})
    assert "setup.py fails" in workspace.run("add", "--update", "--package=demo", broken, status=2)
    assert "old version is needed" in workspace.run("add", "--update", release("1.0"), status=2)
    assert "no package dmeo" in workspace.run("add", "--update", "--package=dmeo", broken, status=2)
    assert read(workspace.folder) == before
