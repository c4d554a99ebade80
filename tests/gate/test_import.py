"""--import: natively, under QEMU and under Wine. The requirements come from a local folder."""

import os

import pytest
from making import ARM, TAGS, WINDOWS, X86, Draft, built, library, module, tool

MACHINES = {X86: "3.11, natively", ARM: "3.12, under QEMU", WINDOWS: "3.12, under Wine"}


@pytest.fixture
def options(platform, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tool("numpy", platform).parent))
    monkeypatch.setenv("HOME", os.environ["TEST_TMPDIR"])
    options = ["--import", f"--python={tool('interpreter', platform)}"]
    if platform == ARM:
        sysroot = tool("compiler", ARM).parents[1] / "aarch64-conda-linux-gnu" / "sysroot"
        options += [f"--qemu={tool('QEMU')}", f"--sysroot={sysroot}"]
    return options


@pytest.mark.parametrize("platform", TAGS)
def test_pterun_imports(verify, options, platform):
    wheel = built(platform, f"pterun-0.1.0-cp{MACHINES[platform][:4].replace('.', '')}")
    assert verify(wheel, *options)["notes"] == [
        f"could import pterun on Python {MACHINES[platform]}"
    ]


@pytest.mark.parametrize("platform", TAGS)
def test_an_extension_that_only_fails_when_it_is_started(verify, options, platform, tmp_path):
    name = "_c.pyd" if platform == WINDOWS else "_c.so"
    files = {f"demo/{name}": module(tmp_path, platform=platform)}
    draft = Draft.new(files | {"demo/__init__.py": b"import demo._c"}, platform)
    verify(draft)
    assert "initialization of _c failed" in verify(draft, *options, faults=["import"])["text"]


@pytest.mark.parametrize(("platform", "driver"), [(ARM, "libcuda.so.1"), (WINDOWS, "nvcuda.dll")])
def test_a_missing_driver_is_no_fault_of_the_wheels(verify, options, platform, driver, tmp_path):
    library(tmp_path, driver, 'extern "C" int cuInit(int) { return 0; }', platform=platform)
    source = 'extern "C" int cuInit(int); int start() { return cuInit(0); }'
    extension = module(tmp_path, "_c", source, f"-l:{driver}", platform=platform)
    name = "_c.pyd" if platform == WINDOWS else "_c.so"
    files = {f"demo/{name}": extension, "demo/__init__.py": b"import demo._c"}
    report = verify(Draft.new(files, platform), *options, unchecked=["import"])
    assert "it needs NVIDIA's driver" in report["text"]


@pytest.mark.parametrize("platform", [X86])
class TestNatively:
    def test_the_environment_is_fresh(self, verify, options):
        draft = Draft.new({"demo/__init__.py": b"import pytest"})
        assert "No module named 'pytest'" in verify(draft, *options, faults=["import"])["text"]

    def test_leaving_early_is_no_import(self, verify, options):
        verify(Draft.new({"demo/__init__.py": b"raise SystemExit"}), *options, faults=["import"])

    def test_a_wheel_that_pip_refuses(self, verify, options):
        draft = Draft.new({"demo-1.0.data/nowhere/x": b""})
        assert "does not install" in verify(draft, *options, faults=["install", "import"])["text"]

    def test_what_is_no_fault_of_the_wheels(self, verify, options):
        needy = Draft.new(metadata="Requires-Dist: absent\n")
        assert "what it requires" in verify(needy, *options, unchecked=["import"])["text"]
        other = built(X86, "pterun-0.1.0-cp313")
        assert "needs Python 3.13, but" in verify(other, *options, unchecked=["import"])["text"]
        verify(Draft.new(), "--import", "--python=absent", unchecked=["import"])
