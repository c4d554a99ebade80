"""Which files a wheel gets: those that setuptools would give it, and what is added later."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml
from making import commit, read, write

from wheelmatrix.add.origin import parse_origin
from wheelmatrix.bazel import __main__ as bazel
from wheelmatrix.sources.fetch import fetch

SETUP = """
import os
from setuptools import Extension, find_packages, setup
arguments = {}
%s
setup(**{
    "name": "demo",
    "version": "1.0",
    "packages": find_packages(exclude=["tests", "demo.tests"]),
    "ext_modules": [Extension("demo._C", ["demo/csrc/a.c"], include_dirs=["include"])],
    **arguments,
})
"""
FILES = {
    **dict.fromkeys(["demo/__init__.py", "demo/sub/__init__.py", "demo/tests/__init__.py"], ""),
    **dict.fromkeys(["demo/notes.txt", "demo/csrc/a.c", "tests/__init__.py", "helper.py"], ""),
}
PLAIN = {"demo/__init__.py", "demo/sub/__init__.py"}
# From before leave_out, when a folder with other files was listed in parts.
OLD_DRAFT = """name: demo
version: '1.0'
cuda: false
source:
  folder: ../../checkout
python_files:
  demo/__init__.py: demo/__init__.py
  demo/sub: demo/sub
extensions:
  demo._C:
    sources: [demo/csrc/a.c]
"""


class Project:
    def __init__(self, workspace, folder):
        self._workspace, self._folder = workspace, folder
        self.source = write(folder / "checkout", FILES)
        self.package, self.out = workspace.folder / "demo", folder / "out"

    def draft(self, code=""):
        write(self.source, {"setup.py": SETUP % code})
        self.output = self._workspace.run("add", self.source)
        return yaml.safe_load((self.package / "package.yml").read_text())

    def append(self, keys):
        with (self.package / "package.yml").open("a") as file:
            file.write(keys)

    def lay_out(self):
        """All but the metadata, by their names in a wheel: each file's bytes and execute bit."""
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        bazel.main("source", str(self._workspace.folder), str(self.out), "demo")
        files = contents(self.out / "contents.zip")
        return {
            name.removeprefix("payload/") if name[0] == "p" else f"demo-1.0.{name}": file
            for name, file in files.items()
        }


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {
            entry.filename: (archive.read(entry), bool(entry.external_attr >> 16 & 0o100))
            for entry in archive.infolist()
            if "dist-info/" not in entry.filename
        }


@pytest.fixture
def project(workspace, tmp_path):
    return Project(workspace, tmp_path)


@pytest.fixture(params=["drafted now", "listed in parts"])
def drafted(request, project, workspace):
    if request.param == "drafted now":
        project.draft()
    else:
        workspace.write(OLD_DRAFT)
        shutil.rmtree(project.source / "demo/tests")
    assert project.lay_out().keys() == PLAIN
    return project


def test_it_gets_what_setuptools_gives_it(project, tmp_path):
    extra = {
        "bin/tool": "#!/usr/bin/env python3 -u\r\nprint()\n",
        "bin/shell": "#!/bin/sh\n# python\n",
        "demo/run.sh": "#!/bin/sh\n",
        **dict.fromkeys(["demo/BUILD", "demo/bazel-a b:c.json", "demo/_C.pyi", "lib/x.py"], "1"),
        **dict.fromkeys(["lib/__init__.py", "contrib/One/one/a.py", "contrib/One/train.py"], "3"),
        **dict.fromkeys(["demo/a.cu", "demo/b.cu", "demo/[c].cu", "demo.1", "api.h", "a.pth"], "2"),
    }
    write(project.source, extra)
    (project.source / "demo/run.sh").chmod(0o755)
    (project.source / "demo/alias.json").symlink_to("../api.h")
    keys = project.draft("""
arguments = {
    "packages": ["demo", "demo.sub", "other", "demo.sub.one"],
    "package_dir": {"other": "lib", "demo.sub.one": "contrib/One/one"},
    "py_modules": ["helper"],
    "package_data": {"demo": ["*.sh", "*.json", "BUILD"]},
    "scripts": ["bin/tool", "bin/shell"],
    "data_files": ["api.h", ("share/man", ["demo.1", "demo/run.sh"]), ("/", ["a.pth"])],
    "headers": ["api.h"],
}
if os.environ.get("WITHOUT_MODULES"):
    arguments["ext_modules"] = []
""")
    assert keys["leave_out"] == ["demo/*.cu", "demo/csrc/a.c", "demo/notes.txt", "demo/tests"]
    assert keys["python_files"] == {
        **{name: name for name in ("a.pth", "demo", "helper.py")},
        "demo/sub/one": "contrib/One/one",
        "other": "lib",
    }
    files = project.lay_out()

    environment = os.environ | {"WITHOUT_MODULES": "1"}
    command = [sys.executable, "setup.py", "-q", "bdist_wheel", "-d", tmp_path / "dist"]
    subprocess.run(command, cwd=project.source, env=environment, check=True)
    assert files == contents(next((tmp_path / "dist").iterdir()))
    assert files["demo-1.0.data/scripts/tool"] == (b"#!python -u\nprint()\n", True)


def test_a_new_version_brings_its_python_files(drafted):
    added = {"demo/new.py", "demo/new.pyi", "demo/more/__init__.py", "demo/csrc/generate.py"}
    write(drafted.source, dict.fromkeys([*added, "tests/test_new.py", "docs/conf.py"], ""))
    assert drafted.lay_out().keys() == PLAIN | added


def test_a_new_version_brings_its_package_data(project):
    project.draft()
    write(project.source, {"demo/table.json": "", "demo/tests/test_new.py": ""})
    assert project.lay_out().keys() == PLAIN | {"demo/table.json"}


def test_a_patch_from_git_brings_files_and_modes(drafted, tmp_path):
    commit(repository := tmp_path / "repository", FILES, "v1")
    write(repository, {"demo/new/__init__.py": "", "demo/run.sh": "#!/bin/sh\n"})
    (repository / "demo/run.sh").chmod(0o755)
    commit(repository, {"demo/fix.py": "fixed = 1\n"}, "v2")
    # The source is laid out below some repository, as in a checkout.
    commit(tmp_path, {}, "outer")
    for option in ("--src-prefix=a/", "--no-prefix"):
        patch = subprocess.check_output(["git", "-C", repository, "diff", option, "v1", "v2"])
        (drafted.package / "fix.patch").write_bytes(patch)
        drafted.append("" if option == "--no-prefix" else "patches: [fix.patch]\n")
        files = drafted.lay_out()
        assert files.keys() == PLAIN | {"demo/new/__init__.py", "demo/run.sh", "demo/fix.py"}
        assert (files["demo/run.sh"][1], files["demo/fix.py"]) == (True, (b"fixed = 1\n", False))


@pytest.mark.parametrize("old", ["/dev/null", "a/demo/fix.py\t1970-01-01 00:00:00.000000000 +0000"])
def test_a_plain_diff_brings_a_file(drafted, old):
    write(drafted.package, {"fix.patch": f"--- {old}\n+++ b/demo/fix.py\n@@ -0,0 +1 @@\n+1\n"})
    drafted.append("patches: [fix.patch]\n")
    assert drafted.lay_out()["demo/fix.py"] == (b"1\n", False)


def test_an_overlay_brings_files(drafted):
    write(drafted.package, {"overlay/demo/fix.py": "", "overlay/demo/table.json": ""})
    if "overlay" not in read(drafted.package)["package.yml"]:
        drafted.append("overlay: overlay\n")
    assert drafted.lay_out().keys() == PLAIN | {"demo/fix.py", "demo/table.json"}

    write(drafted.package, {"overlay/beside.py": ""})
    with pytest.raises(SystemExit, match=r"the wheel would lack beside\.py; name each in"):
        drafted.lay_out()


@pytest.mark.parametrize(
    "sign", [{"demo/__init__.py": "import extra.x"}, {"demo.egg-info/top_level.txt": "demo\nextra"}]
)
def test_a_new_top_level_package_is_an_error(drafted, sign):
    write(drafted.source, {"extra/x.py": "", **sign})
    with pytest.raises(SystemExit, match="the wheel would lack extra;"):
        drafted.lay_out()


def test_with_leave_out_any_new_module_is_an_error(project):
    assert "helper.py" in project.draft()["leave_out"]
    write(project.source, {"plugin.py": ""})
    with pytest.raises(SystemExit, match=r"the wheel would lack plugin\.py;"):
        project.lay_out()


def test_a_draft_names_no_link_or_empty_folder_that_setup_py_makes(project, tmp_path):
    write(project.source, {"configs/a/b.yaml": "b", "configs/README": "", "vendor/v.h": "v"})
    write(tmp_path, {"private": "a secret"})
    keys = project.draft(f"""
os.symlink(os.path.abspath("configs"), "demo/sub/configs")
os.symlink("../../vendor", "demo/csrc/vendor")
os.symlink({str(tmp_path / "private")!r}, "demo/private.yaml")
os.mkdir("include")
os.chmod("demo/notes.txt", 0o755)
arguments = {{"package_data": {{"demo.sub": ["configs/**/*.yaml"], "demo": ["*.yaml", "*.txt"]}}}}
""")
    assert keys["python_files"] == {"demo": "demo", "demo/sub/configs": "configs"}
    assert "include_dirs" not in keys["extensions"]["demo._C"]
    assert "private.yaml is left out" in project.output
    assert "a secret" not in read(project.package).values()
    files = project.lay_out()
    assert files.keys() == PLAIN | {"demo/sub/configs/a/b.yaml", "demo/notes.txt"}
    assert files["demo/notes.txt"] == (b"", True)
    assert (project.out / "source/demo/csrc/vendor/v.h").read_text() == "v"


def test_a_link_out_of_a_repository_is_not_followed(project, workspace, tmp_path):
    (project.source / "demo/sub/key").symlink_to(write(tmp_path, {"key": "a secret"}) / "key")
    pin = commit(project.source, {}, "v1")
    workspace.write(
        OLD_DRAFT.replace("folder: ../../checkout", f"git: {project.source}\n  commit: {pin}")
    )
    with pytest.raises(SystemExit, match="demo/sub/key is not a file of the source"):
        project.lay_out()


@pytest.mark.parametrize("kind", ["zip", "gztar", "git"])
def test_every_kind_of_source_keeps_its_modes(project, tmp_path, kind):
    (project.source / "helper.py").chmod(0o755)
    if kind == "git":
        commit(project.source, {}, "v1")
        origin = project.source.as_uri()
    else:
        origin = shutil.make_archive(str(tmp_path / "demo"), kind, project.source)
    fetch(parse_origin(origin), tmp_path, project.out)
    files = filter(os.path.isfile, project.out.rglob("*"))
    assert [path.name for path in files if path.stat().st_mode & 0o100] == ["helper.py"]
