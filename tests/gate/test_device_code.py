"""The gate on cubins and PTX."""

import re
import subprocess

import pytest
from making import ARM, PACKAGES, TAGS, WINDOWS, X86, Draft, built, library, tool


def cclabel(platform, line):
    return built(platform, f"cclabel-0.1.0+cu{line}")


@pytest.mark.parametrize("platform", TAGS)
def test_device_code_of_another_line(verify, platform):
    draft = Draft.of(cclabel(platform, 126)).relabel("+cu126", "+cu130")
    text = verify(draft, faults=["device-code"])["text"]
    if platform == ARM:
        assert "lacks sm_100 sm_110 sm_120 compute_120; its arch list is 8.0 9.0+PTX" in text
    else:
        assert "lacks sm_100 sm_120 compute_120 and has an extra sm_50 sm_60 sm_70;" in text


@pytest.mark.parametrize("platform", [X86, WINDOWS])
def test_a_package_file_sets_the_arch_list(verify, tmp_path, platform):
    (folder := tmp_path / "packages" / "cclabel").mkdir(parents=True)
    usual = (PACKAGES / "cclabel" / "package.yml").read_text()
    options = cclabel(platform, 130), "--packages", folder.parent
    (folder / "package.yml").write_text(
        usual + "arch_list_by_cuda: {13.0: 7.5 8.0 8.6 9.0 10.0 12.0}"
    )
    assert "has an extra compute_90;" in verify(*options, faults=["device-code"])["text"]
    (folder / "package.yml").write_text(usual.replace("0.1.0", "0.2.0"))
    assert "plans no such wheel" in verify(*options, faults=["plan"])["text"]


def test_a_cuda_wheel_with_no_device_code_or_no_cell(verify, tmp_path):
    empty = Draft.new({"demo/libx.so": library(tmp_path, "libx.so")}, X86, version="1.0+cu130")
    assert "it has no device code" in verify(empty, faults=["device-code"])["text"]
    old = Draft.of(cclabel(X86, 124)).relabel("+cu124", "+cu118")
    assert "no cell for CUDA 11.8 on linux" in verify(old, unchecked=["device-code"])["text"]


def test_a_damaged_fatbin_cannot_be_checked(verify):
    draft, name = Draft.of(cclabel(WINDOWS, 130)), "cclabel/cclabel.dll"
    draft.files[name] = draft.files[name].replace(bytes.fromhex("50ed55ba"), b"junk")
    assert "not in whole fatbins" in verify(draft, unchecked=["binary"])["text"]


@pytest.mark.parametrize(
    ("platform", "line", "cubin", "ptx"),
    [
        (X86, 124, "A100, RTX 4090", "RTX 5090"),
        (WINDOWS, 130, "A100, RTX 4090, RTX 5090", ""),
        (ARM, 126, "A100, RTX 4090, GH200", "RTX 5090, GB200, DGX Spark"),
        (ARM, 129, "A100, RTX 4090, RTX 5090, GH200, GB200, DGX Spark", ""),
        (ARM, 130, "A100, RTX 4090, RTX 5090, GH200, GB200, Thor, DGX Spark", ""),
        (ARM, 132, "A100, RTX 4090, RTX 5090, GH200, GB200, Orin, Thor, DGX Spark", ""),
    ],
)
def test_the_gpus_that_a_wheel_covers(verify, run, platform, line, cubin, ptx):
    gpus = verify(cclabel(platform, line))["gpus"]
    assert len(gpus) == 8
    for how, names in {"cubin": cubin, "ptx": ptx}.items():
        assert ", ".join(name for name in gpus if gpus[name] == how) == names
    assert f"  covers: {cubin}\n" in run("verify", cclabel(platform, line))[1]


def test_code_for_one_chip_or_one_family(verify):
    def listed(option):
        command = [tool("CUOBJDUMP"), option, tool("SUFFIXED")]
        return re.findall(r"sm_(\d+a?)", subprocess.check_output(command, text=True))

    assert (listed("--list-elf"), listed("--list-ptx")) == (["87", "90a", "100"], ["90a"])
    files = {"demo/libx.so": tool("SUFFIXED").read_bytes()}
    found = verify(Draft.new(files, X86))["device_code"]
    assert found == ["sm_87", "sm_90a", "sm_100f", "compute_90a"]
    gpus = verify(Draft.new(files, ARM), faults=["machine"])["gpus"]
    assert [name for name in gpus if gpus[name] != "no"] == ["RTX 4090", "GH200", "GB200", "Orin"]


def test_a_trial_arch_list_is_checked_and_holds_only_while_it_is_set(verify, monkeypatch):
    wheel = Draft.of(cclabel(X86, 126)).relabel("+cu126", "+cu128")
    options = "--packages", PACKAGES
    monkeypatch.setenv("WHEELMATRIX_ARCH_LIST", "cclabel=5.0,6.0,7.0,7.5,8.0,8.6,9.0")
    assert any("do not publish it" in note for note in verify(wheel, *options)["notes"])
    monkeypatch.setenv("WHEELMATRIX_ARCH_LIST", "cclabel=9.0")
    assert "has an extra" in verify(wheel, *options, faults=["device-code"])["text"]
    monkeypatch.delenv("WHEELMATRIX_ARCH_LIST")
    assert "lacks" in verify(wheel, *options, faults=["device-code"])["text"]


def test_a_trial_arch_list_is_nothing_to_a_wheel_without_kernels(verify, monkeypatch, tmp_path):
    (folder := tmp_path / "packages" / "demo").mkdir(parents=True)
    (folder / "package.yml").write_text(
        "name: demo\nversion: 1.0\nlinks_torch: false\nlinks_python: true\nsource: {folder: src}\n"
        "extensions: {demo.libx: {sources: [a.cc], cuda: true}}"
    )
    monkeypatch.setenv("WHEELMATRIX_ARCH_LIST", "demo=9.0")
    draft = Draft.new({"demo/libx.so": library(tmp_path, "libx.so")}, X86, version="1.0+cu130")
    assert "do not publish" not in verify(draft, "--packages", folder.parent)["text"]


FAST = "extensions: {demo.libx: {sources: [a.cu], arch_list: %s}}\nlinks_python: true"


@pytest.mark.parametrize(
    ("keys", "faults", "text"),
    [
        ("own_build: true\narch_list: 8.7 9.0", [], "it has sm_87 sm_90a"),
        ("own_build: true\narch_list: 8.0 9.0", ["device-code"], "it lacks sm_80;"),
        (FAST % "8.7 9.0a+PTX 10.0f", ["device-code"], "libx.so: lacks compute_87; its arch"),
    ],
)
def test_a_recipe_says_what_is_expected(verify, tmp_path, keys, faults, text):
    (folder := tmp_path / "packages" / "demo").mkdir(parents=True)
    start = "name: demo\nversion: 1.0\nlinks_torch: false\nsource: {folder: src}\n"
    (folder / "package.yml").write_text(start + keys)
    draft = Draft.new({"demo/libx.so": tool("SUFFIXED").read_bytes()}, X86, version="1.0+cu130")
    expected = {"faults": faults} if faults else {"untidy": ["device-code"]}
    assert text in verify(draft, "--packages", folder.parent, **expected)["text"]
