"""What the wheels of pterun-cuda hold and need."""

import email
import os
import re
import subprocess
from pathlib import Path

import lief
import pytest

import wheels

LIBRARY = "libpterun_backend_cuda"
each = pytest.mark.parametrize("wheel", wheels.CUDA, ids=lambda wheel: wheel.path.name)


def test_there_is_one_for_each_platform_and_cuda_major():
    assert {wheel.path.name for wheel in wheels.CUDA} == {
        f"pterun_cuda-{wheel.path.name.split('-')[1]}+cu{line}-py3-none-{wheel.platform}.whl"
        for wheel in wheels.ALL
        for line in (128, 130)
    }


@each
def test_it_requires_pterun_and_cublas(wheel):
    (metadata,) = (data for name, data in wheel.files.items() if name.endswith("/METADATA"))
    version, line = wheel.path.name.split("-")[1].split("+")
    cublas = {"cu128": "nvidia-cublas-cu12", "cu130": "nvidia-cublas>=13,<14"}[line]
    required = email.message_from_bytes(metadata).get_all("Requires-Dist")
    assert sorted(required) == [cublas, f"pterun=={version}"]


@each
def test_it_exports_what_its_header_declares(wheel):
    ((name, binary),) = wheel.binaries.items()
    assert name == wheel.library(LIBRARY)
    header = wheel.files["pterun_cuda/include/pterun/backend_cuda.h"].decode()
    declared = set(re.findall(r"^PTERUN_API [^(]*?(\w+)\(", header, re.MULTILINE))
    promised = {symbol for library, symbol in wheels.PROMISED if library == LIBRARY}
    assert wheels.exported_symbols(binary) == declared == promised


@each
def test_it_links_only_the_system_and_pterun(wheel):
    ((name, binary),) = wheel.binaries.items()
    system = r"lib(c|dl|m|pthread)\.so\.\d|ld-linux.*|kernel32\.dll|api-ms-win-crt-.*"
    allowed = rf"(?i){system}|libpterun(_threadpool)?(\.so\.0|-0\.dll)"
    assert [needed for needed in binary.libraries if not re.fullmatch(allowed, needed)] == []
    if wheel.platform == "win_amd64":
        assert f"pterun_cuda/lib/{LIBRARY}.lib" in wheel.files
    else:
        tags = lief.ELF.DynamicEntry.TAG
        assert binary.get(tags.RUNPATH).paths == ["$ORIGIN/../../pterun/lib"]
        assert binary.get(tags.SONAME).name == Path(name).name


@each
def test_no_kernel_spills(wheel, tmp_path):
    """Spills go to the stack, as does only the table of a sine's slow path."""
    (binary,) = wheel.binaries.values()
    section = binary.get_section(".nv_fatb" if wheel.platform == "win_amd64" else ".nv_fatbin")
    contents = bytes(section.content)
    size = 16 + int.from_bytes(contents[8:16], "little")
    (fatbin := tmp_path / "code.fatbin").write_bytes(contents[:size])
    command = [os.environ["CUOBJDUMP"], "--dump-resource-usage", fatbin]
    usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    stacks = re.findall(r"Function pterun_(\w+):\s+REG:\d+ STACK:(\d+)", usage)
    assert ("DecodeInt4", "0") in stacks
    assert {entry for entry in stacks if entry[1] != "0"} == {("ChainFloats", "32")}


def test_the_pterun_wheel_has_none_of_it():
    for wheel in wheels.ALL:
        assert not any(b"cuLaunchKernel" in data for data in wheel.files.values())
