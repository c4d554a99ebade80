"""All 20 wheels hold exactly their policy's device code, as NVIDIA's cuobjdump sees it."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import lief
import pytest

WHEELS = {
    path.name: path
    for folder in os.environ["DISTS"].split()
    for path in Path(folder).glob("cclabel-*")
}

# Written out here, so that a mistake in the planner cannot also be in the expectation.
X86 = {
    "124": "50 60 70 75 80 86 90+",
    "126": "50 60 70 75 80 86 90+",
    "128": "70 75 80 86 90+ 100 120+",
    "129": "70 75 80 86 90+ 100 120+",
    "130": "75 80 86 90+ 100 120+",
    "132": "75 80 86 90+ 100 120+",
    "134": "75 80 86 90+ 100 120+",
}
ARM = {
    "126": "80 90+",
    "128": "80 90+ 100 120+",
    "129": "80 90+ 100 120+",
    "130": "80 90+ 100 110 120+",
    "132": "80 90+ 100 110 120+",
    "134": "80 90+ 100 110 120+",
}
EXPECTED = {
    f"cclabel-0.1.0+cu{line}-py3-none-{tag}.whl": sms
    for tag, table in {
        "manylinux_2_28_x86_64": X86,
        "win_amd64": X86,
        "manylinux_2_28_aarch64": ARM,
    }.items()
    for line, sms in table.items()
}
# Each line writes its own version of PTX, which shows that the right nvcc ran.
PTX_VERSIONS = {"124": 8.4, "126": 8.5, "128": 8.7, "129": 8.8, "130": 9.0, "132": 9.2, "134": 9.4}
KERNELS = {"Start", "Merge", "CountRoots", "SumCounts", "SpreadCounts", "LabelRoots", "LabelOthers"}


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def library(name):
    with zipfile.ZipFile(WHEELS[name]) as wheel:
        (path,) = (path for path in wheel.namelist() if path.endswith((".so", ".dll")))
        return lief.parse(wheel.read(path))


def test_there_are_just_these():
    assert WHEELS.keys() == EXPECTED.keys()
    assert len(WHEELS) == 20


@pytest.mark.parametrize("name", EXPECTED)
def test_device_code(name, tmp_path):
    binary = library(name)
    section = binary.get_section(".nv_fatb" if "win" in name else ".nv_fatbin")
    contents = bytes(section.content)
    (fatbin := tmp_path / "code.fatbin").write_bytes(
        contents[: 16 + int.from_bytes(contents[8:16], "little")]
    )

    def dump(option):
        return run(os.environ["CUOBJDUMP"], option, fatbin)

    cubins = re.findall(r"sm_(\w+)\.cubin", dump("--list-elf"))
    assert cubins == EXPECTED[name].replace("+", "").split()
    assert re.findall(r"sm_(\w+)\.ptx", dump("--list-ptx")) == re.findall(
        r"(\d+)\+", EXPECTED[name]
    )
    assert sorted(re.findall(r"Function (\w+):", dump("--dump-resource-usage"))) == sorted(
        [*KERNELS] * len(cubins)
    )
    line = re.search(r"\+cu(\d+)", name)[1]
    assert f".version {PTX_VERSIONS[line]}" in dump("--dump-ptx")


@pytest.mark.parametrize("name", EXPECTED)
def test_it_links_neither_torch_nor_cuda_nor_python(name):
    allowed = r"(?i)lib(c|dl|m|pthread)\.so\.\d|ld-linux.*|kernel32\.dll|api-ms-win-crt-.*"
    assert [needed for needed in library(name).libraries if not re.fullmatch(allowed, needed)] == []


@pytest.mark.parametrize("name", [name for name in EXPECTED if "cu130-py3-none-manylinux" in name])
def test_auditwheel_agrees_with_the_tag(name):
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", WHEELS[name]).split())
    match = re.search(
        rf'platform tag: "manylinux_2_(\d+)_{name[:-4].partition("2_28_")[2]}"', report
    )
    assert match, report
    assert int(match[1]) <= 28
