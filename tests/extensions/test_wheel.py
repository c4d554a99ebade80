"""A wheel that was built from a source, beside the real torch."""

import importlib
import io
import os
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest
import torch
from elftools.elf.elffile import ELFFile


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    with zipfile.ZipFile(os.environ["WHEEL"]) as wheel:
        wheel.extractall(site := tmp_path_factory.mktemp("site"))
    sys.path.insert(0, str(site))
    return importlib.import_module("probe._C")


def test_it_was_compiled_for_this_python_with_its_defines(probe):
    assert (probe.python_minor, probe.greeting) == (sys.version_info.minor, "a $b; c")


def test_pip_installs_its_scripts_programs_and_data(tmp_path):
    install = ["install", "--isolated", "--no-index", "--no-deps", f"--target={tmp_path}"]
    subprocess.run([sys.executable, "-m", "pip", *install, os.environ["WHEEL"]], check=True)
    assert (tmp_path / "bin/probe-script").read_text().startswith(f"#!{sys.executable}\n")
    assert os.access(tmp_path / "bin/probe-script", os.X_OK)
    assert subprocess.check_output([tmp_path / "probe/program.sh"]) == b"a program\n"
    assert not os.access(tmp_path / "probe/__init__.py", os.X_OK)
    assert "same licence" in (tmp_path / "share/probe/terms").read_text()


def test_its_cuda_module_searches_torchs_folder_and_nvidias():
    with zipfile.ZipFile(os.environ["WHEEL"]) as wheel:
        module = ELFFile(io.BytesIO(wheel.read("probe/_cuda.so")))
    (tag,) = module.get_section_by_name(".dynamic").iter_tags("DT_RPATH")
    assert tag.rpath == "$ORIGIN/../torch/lib:$ORIGIN/../nvidia/cu13/lib"


def test_tensors_and_errors_cross_the_border(probe):
    assert probe.add(torch.ones(2), torch.arange(2)).tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="must match the size"):
        probe.add(torch.ones(2), torch.ones(3))


def test_newer_parts_of_the_standard_library_work_with_the_systems(probe, capfd):
    expected = "0.5 .txt aN.txt thrown by c10"
    assert probe.use_the_standard_library("a12.txt") == expected
    assert capfd.readouterr().out == f"{expected}\n"


@pytest.mark.usefixtures("probe")
def test_it_keeps_its_metadata_and_vendors_nothing():
    package = metadata.distribution("probe")
    assert package.version == "1.0+cu130torch2.13"
    assert package.requires == ["torch>=2", "torch==2.13.*"]
    assert package.metadata["License-Expression"] == "Apache-2.0"
    assert package.metadata["Description"] == "A package for the tests.\n"
    stem = "probe-1.0+cu130torch2.13"
    assert {str(path).replace(stem, "").replace(".dist-info", "") for path in package.files} == {
        *("probe/program.sh", ".data/scripts/probe-script", ".data/data/share/probe/terms"),
        *("probe/__init__.py", "probe/_C.cpython-311-x86_64-linux-gnu.so", "probe/_cuda.so"),
        *("/METADATA", "/RECORD", "/WHEEL", "/licenses/LICENSE", "/licenses/LICENSE.gcc"),
    }
