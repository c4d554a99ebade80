"""Python, C++ and plugins in one process."""

import sys
from pathlib import Path

import projects
import pytest
from projects import SOURCES, run

import pterun


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    package = Path(pterun.__file__).parent
    return projects.build(SOURCES / "neighbours", tmp_path_factory.mktemp("build"), package)


@pytest.mark.parametrize("first", ["python", "cpp", "executorch"])
def test_both_worlds_share_everything(libraries, first):
    assert run(sys.executable, SOURCES / "one_process.py", libraries, first).stdout == "done\n"


def test_a_clash_with_nobody_to_raise_to_is_printed(libraries):
    code = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]"
    result = run(
        sys.executable, "-c", code, libraries / "libsoftshrink.so", libraries / "librival.so"
    )
    assert result.stderr.startswith(f"pterun: {libraries}/librival.so cannot register example::")


def test_files_that_are_not_plugins(tmp_path):
    with pytest.raises(pterun.FileError, match=r"absent\.so: No such file or directory"):
        pterun.load_library(tmp_path / "absent.so")
    with pytest.raises(pterun.FileError, match=r"cannot load .*test_one_process\.py: invalid ELF"):
        pterun.load_library(__file__)
