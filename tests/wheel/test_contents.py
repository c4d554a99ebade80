"""What each wheel holds, and what its binaries ask of the machine."""

import base64
import csv
import email
import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

import lief
import pytest
from packaging.requirements import Requirement

import wheels

PLATFORMS = ["manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64"]
LIBRARIES = ["libpterun", "libpterun_backend_xnnpack", "libpterun_kernels", "libpterun_threadpool"]
PROMISED = [(library, symbol) for library, symbol in wheels.PROMISED if "cuda" not in library]


def each(prefix=""):
    chosen = [wheel for wheel in wheels.ALL if wheel.platform.startswith(prefix)]
    return pytest.mark.parametrize("wheel", chosen, ids=lambda wheel: wheel.path.name)


def dist_info(wheel):
    marker = ".dist-info/"
    return {name.partition(marker)[2]: data for name, data in wheel.files.items() if marker in name}


def test_there_is_a_wheel_for_each_python_and_platform():
    tags = {wheel.path.stem.split("-", 2)[2] for wheel in wheels.ALL}
    pythons = [*(f"cp3{minor}-cp3{minor}" for minor in range(10, 15)), "cp314-cp314t"]
    everywhere = {f"{python}-{platform}" for python in pythons for platform in PLATFORMS}
    assert tags == everywhere | {"cp315-cp315-manylinux_2_28_x86_64"}


@each()
def test_size_stubs_and_licences(wheel):
    assert wheel.path.stat().st_size <= 5_000_000
    assert {"pterun/py.typed", "pterun/_native.pyi"} <= wheel.files.keys()
    licences = {
        name: data for name, data in dist_info(wheel).items() if name.startswith("licenses/")
    }
    credited = set(re.findall(r"\((LICENSE[\w.-]*)\)", licences.pop("licenses/NOTICE").decode()))
    if wheel.platform != "win_amd64":
        credited.remove("LICENSE.mingw-w64")
    assert licences.keys() == {f"licenses/{name}" for name in credited}
    assert all(len(text) > 1000 for text in licences.values())


@each()
def test_metadata(wheel):
    files = dist_info(wheel)
    name, version, tag = wheel.path.stem.split("-", 2)
    metadata, tags = (email.message_from_bytes(files[file]) for file in ("METADATA", "WHEEL"))
    assert (metadata["Name"], metadata["Version"]) == (name, version)
    always, *for_text = metadata.get_all("Requires-Dist")
    assert (always, metadata.get_all("Provides-Extra")) == ("numpy>=1.24", ["llm"])
    assert [Requirement(line).name for line in for_text] == ["jinja2", "tokenizers"]
    assert not any(Requirement(line).marker.evaluate({"extra": ""}) for line in for_text)
    assert (tags.get_all("Tag"), tags["Root-Is-Purelib"]) == ([tag], "false")

    recorded = {row[0]: row[1] for row in csv.reader(files["RECORD"].decode().splitlines())}
    for path, data in wheel.files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        assert recorded.pop(path) == ("" if path.endswith("/RECORD") else f"sha256={digest}")
    assert not recorded


@each()
def test_binaries(wheel):
    binaries = wheel.binaries
    for stem in LIBRARIES:
        exported = wheels.exported_symbols(binaries.pop(wheel.library(stem)))
        assert exported == {symbol for library, symbol in PROMISED if library == stem}
    (extension,) = binaries.values()
    assert wheels.exported_symbols(extension) == {"PyInit__native"}
    assert {Path(wheel.library(stem)).name for stem in LIBRARIES} <= set(extension.libraries)


@each()
def test_the_headers_declare_just_what_is_exported(wheel):
    files = wheel.files
    headers = b"".join(data for name, data in files.items() if name.startswith("pterun/include/"))
    declared = re.findall(r"^PTERUN_API [^(]*?(\w+)\(", headers.decode(), re.MULTILINE)
    assert sorted(declared) == sorted(symbol for _, symbol in PROMISED)
    import_libraries = {name for name in files if name.endswith(".lib")}
    assert import_libraries == {
        name.replace("-0.dll", ".lib") for name in files if name.endswith(".dll")
    }


@each()
def test_no_build_path_is_inside(wheel):
    for name, data in wheel.files.items():
        assert not re.search(rb"/execroot/|/sandbox/|/proc/self/cwd|_solib_", data), name


@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_python_gets_the_same_libraries(platform):
    same_platform = [wheel for wheel in wheels.ALL if wheel.platform == platform]
    for stem in LIBRARIES:
        assert len({wheel.files[wheel.library(stem)] for wheel in same_platform}) == 1


@each("manylinux")
def test_sonames_and_search_paths(wheel):
    tags = lief.ELF.DynamicEntry.TAG
    for name, binary in wheel.binaries.items():
        is_library = name.startswith("pterun/lib/")
        assert binary.header.machine_type.name.lower() in wheel.platform
        assert not binary.has(tags.RPATH)
        assert binary.get(tags.RUNPATH).paths == ["$ORIGIN" if is_library else "$ORIGIN/lib"]
        if is_library:
            assert binary.get(tags.SONAME).name == Path(name).name


@each("manylinux")
def test_auditwheel_agrees_with_the_tag(wheel):
    command = [sys.executable, "-m", "auditwheel", "show", wheel.path]
    report = " ".join(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    )
    match = re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)_', report)
    assert match, report
    assert int(match[1]) <= 28


@each("win")
def test_windows_binaries_need_only_the_system_and_each_other(wheel):
    python = "python" + wheel.path.name.split("-")[3][2:]
    allowed = rf"(?i)(kernel32|api-ms-win-crt-[\w-]+|{python}|libpterun\w*-0)\.dll"
    for binary in wheel.binaries.values():
        assert binary.header.machine == lief.PE.Header.MACHINE_TYPES.AMD64
        assert [name for name in binary.libraries if not re.fullmatch(allowed, name)] == []


def test_a_static_build_has_no_shared_object_but_the_extension():
    def shared_objects(variable):
        names = {Path(line).name for line in Path(os.environ[variable]).read_text().splitlines()}
        return {
            name for name in names if re.search(r"\.so(\.\d+)?$", name) and "native" not in name
        }

    assert shared_objects("SHARED_OUTPUTS") >= {f"{stem}.so.0" for stem in LIBRARIES}
    assert shared_objects("STATIC_OUTPUTS") == set()
