"""A wheel that CMake made, and one of the fast recipe that needs it."""

import importlib.util
import os
import re
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """With NVIDIA's libraries beside them, and nothing that loads those first."""
    site = tmp_path_factory.mktemp("site")
    for name in ("MADE", "LINKED"):
        with zipfile.ZipFile(os.environ[name]) as wheel:
            wheel.extractall(site)
    (site / "nvidia").symlink_to(importlib.util.find_spec("nvidia").submodule_search_locations[0])
    return site


def printed(site, code):
    return subprocess.check_output(
        [sys.executable, "-S", "-c", code], env={"PYTHONPATH": site}, text=True
    )


def device_code(path):
    listing = subprocess.check_output([os.environ["CUOBJDUMP"], "-lelf", "-lptx", path], text=True)
    return set(re.findall(r"(sm_\w+\.(?:cubin|ptx))", listing))


def requirements(site, name):
    return next(metadata.distributions(name=name, path=[str(site)])).requires


def test_cmake_got_the_cells_settings_and_its_module_finds_its_libraries(site):
    assert (
        printed(site, "from made._core import *; print(text, threads > 0)")
        == "42.5 a $b; c for 13.0 13 True\n"
    )


def test_cmake_got_the_arch_list(site):
    assert device_code(site / "made/lib/libkernels.so") == {
        "sm_80.cubin",
        "sm_90.cubin",
        "sm_90.ptx",
    }


def test_a_wheel_without_torch_brings_openmp_and_requires_nvidias_libraries(site):
    assert len(list(site.glob("made.libs/libgomp-*"))) == 1
    assert requirements(site, "made") == [
        "numpy",
        "nvidia-cuda-runtime==13.*",
    ]


def test_headers_come_from_a_sibling_and_from_numpy(site):
    assert printed(site, "from linked._C import *; print(answer, major, most_axes)") == "42 13 64\n"


def test_a_sibling_is_pinned_to_its_build_for_the_cell(site):
    assert requirements(site, "linked") == ["made==1.0+cu130"]


def test_each_extension_has_its_own_device_code(site):
    found = {path.name.partition(".")[0]: device_code(path) for path in site.glob("linked/*.so")}
    assert found == {"_C": {"sm_80.cubin"}, "_hopper": {"sm_90a.cubin"}}
