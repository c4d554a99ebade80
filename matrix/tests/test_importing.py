"""verify --import on many wheels, beside a small torch on a loopback index."""

import hashlib
import json
import os
import sys
import tempfile

import pytest

from wheelmatrix import cli
from wheelmatrix.standalone.wheel_writer import PLAIN, write_wheel

PYTHON = "cp{0}{1}-cp{0}{1}".format(*sys.version_info)
LINUX = "manylinux_2_28_x86_64"
# Logs which installed file the package is: pip would write a new one.
MODULE = """import os
version = {version!r}
with open({log!r}, "a") as log:
    print(__name__, version, os.stat(__file__).st_mtime_ns, file=log)
"""


def wheel(folder, name, version, files, requires, tag="py3-none-any"):
    info, fields = f"{name}-{version}.dist-info", [f"Requires-Dist: {each}\n" for each in requires]
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(fields),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    contents = {path: (text.encode(), PLAIN) for path, text in files.items()}
    write_wheel(path := folder / f"{name}-{version}-{tag}.whl", contents, f"{info}/RECORD")
    return path


class Farm:
    """An index with torch and its requirements, and wheels that are checked in the order made."""

    def __init__(self, server, folder, capsys):
        self._server, self._folder, self._capsys = server, folder, capsys
        self._log, self._wheels, self.downloads = folder / "log", [], []
        for version in ("1.0", "2.0"):
            self.publish("helper", version)
        for version in ("2.12.0", "2.13.0"):
            self.publish("torch", version, "helper", tag=f"{PYTHON}-{LINUX}")

    def publish(self, name, version, *requires, **options):
        files = {f"{name}/__init__.py": MODULE.format(version=version, log=str(self._log))}
        path = wheel(self._folder, name, version, files, requires, **options)
        data, page = path.read_bytes(), f"/simple/{name}/"
        link = f'<a href="/{path.name}#sha256={hashlib.sha256(data).hexdigest()}">file</a>'
        self._server.pages[page] = self._server.pages.get(page, "") + link
        self._server.pages[f"/{path.name}"] = lambda _: (
            self.downloads.append(f"{name} {version}") or data
        )

    def add(self, code, *requires, torch=None, files=None):
        name = f"demo{len(self._wheels)}"
        files = {f"{name}/__init__.py": code, f"{name}/ops.h": "", **(files or {})}
        version, tag = (f"1+torch{torch}", f"py3-none-{LINUX}") if torch else ("1", "py3-none-any")
        requires += (f"torch=={torch}.*",) if torch else ()
        self._wheels.append(wheel(self._folder, name, version, files, requires, tag))

    def verify(self, *options):
        """What each report says of the import."""
        cli.main(["verify", "--import", "--format=json", *options, *map(str, self._wheels)])
        reports = json.loads(self._capsys.readouterr().out)
        assert [report["wheel"] for report in reports] == [path.name for path in self._wheels]
        findings = (report["faults"] + report["unchecked"] for report in reports)
        return [
            " ".join(finding["message"] for finding in found) or report["notes"][-1][:12]
            for report, found in zip(reports, findings, strict=True)
        ]

    def installations(self):
        return sorted(line.rpartition(" ")[0] for line in set(self._log.read_text().splitlines()))


@pytest.fixture
def farm(pypi, tmp_path, tmp_path_factory, monkeypatch, capsys):
    # Or most of the time goes into compiling pip.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        if name != "PIP_INDEX_URL":
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("WHEELMATRIX_TORCH_INDEX", "pypi")
    (scratch := tmp_path / "scratch folder").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield Farm(pypi, tmp_path, capsys)
    assert not list(scratch.iterdir())


def test_each_torch_is_installed_once_and_removed_before_the_next(farm, tmp_path):
    code = f"""import glob, torch, helper
assert torch.version.startswith(%r)
assert len(glob.glob({str(tmp_path)!r} + "/scratch*/*/torch-*.dist-info")) == 1
assert torch.__path__[0] == __path__[0].rpartition("/")[0] + "/torch"
"""
    for torch in ("2.13", "2.12", "2.13", "2.12"):
        farm.add(code % torch, torch=torch)
    assert farm.verify() == ["could import"] * 4
    expected = ["helper 2.0", "helper 2.0", "torch 2.12.0", "torch 2.13.0"]
    assert farm.installations() == sorted(farm.downloads) == expected


def test_so_is_a_torch_that_pip_chooses_and_only_for_those_that_require_it(farm):
    farm.add("import torch", "torch>=2.4")
    farm.add("import torch")
    farm.add("import torch, importlib.metadata as m; assert len(m.files('torch')) > 4", "torch")
    first, second, third = farm.verify()
    assert (first, third) == ("could import", "could import")
    assert "No module named 'torch'" in second
    assert farm.installations() == ["torch 2.13.0"]
    assert farm.downloads.count("torch 2.13.0") == 1


def test_each_wheel_gets_the_versions_that_it_asks_for(farm):
    farm.add("import torch, helper; assert helper.version == '2.0'", torch="2.13")
    farm.add("import torch, helper; assert helper.version == '1.0'", "helper<2", torch="2.13")
    farm.add("", "helper>2", torch="2.13")
    *imported, impossible = farm.verify()
    assert imported == ["could import"] * 2
    assert "cannot install what it requires" in impossible
    assert farm.installations() == ["helper 1.0", "helper 2.0", "torch 2.13.0"]


@pytest.mark.parametrize(
    ("code", "files"),
    [
        ("import helper; open(helper.__file__, 'w').write('version = 0')", {}),
        ("", {"helper/__init__.py": "version = 0"}),
    ],
    ids=["when imported", "when installed"],
)
def test_a_wheel_that_changes_a_requirement_does_not_reach_the_next(farm, code, files):
    farm.add(code, "helper", files=files)
    farm.add("import helper; assert helper.version == '2.0'", "helper")
    assert farm.verify() == ["could import"] * 2


def test_a_free_threaded_python_gets_the_requirements_of_its_abi(farm):
    farm.publish("native", "1.0", tag=f"cp314-cp314t-{LINUX}")
    farm.publish("native", "2.0", tag=f"cp314-cp314-{LINUX}")
    farm.publish("native", "3.0", tag=f"cp310-abi3-{LINUX}")
    for _ in range(2):
        farm.add("import native", "native")
    python = os.path.realpath(os.environ["FREE_THREADED_PYTHON"])
    assert farm.verify(f"--python={python}") == ["could import"] * 2
    assert farm.installations() == farm.downloads == ["native 1.0"]


def test_a_torch_with_another_hash_is_not_installed(farm, pypi):
    pypi.pages[f"/torch-2.13.0-{PYTHON}-{LINUX}.whl"] = b"other"
    farm.add("", torch="2.13")
    assert "but its index lists" in farm.verify()[0]
