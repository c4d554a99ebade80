"""Fetching torch's headers, and holding them to a hash."""

import hashlib
import io
import json
import random
import zipfile

import pytest
from making import EXTENSION, FOLDER, read

from wheelmatrix.bazel import __main__ as bazel
from wheelmatrix.torch_lock import LOCK_FILE, known_hashes

NAME = "torch-2.6.0+cu124-cp313-cp313-linux_x86_64.whl"
COMMON = "include/pybind11/detail/common.h"


def torch_wheel(cuda="12.4", is_old=False, extra=None, library_bytes=0):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
        for name, contents in {
            "include/pybind11/detail/common.h": f"#define PYBIND11_VERSION_MAJOR {3 - is_old}",
            "lib/libtorch_cuda.so": random.Random(0).randbytes(library_bytes),
            "lib/libc10.so": "_ZN3c105ErrorC1ESs _ZNSt7__cxx1112basic_string",
            "lib/libtorch_python.so": "__pybind11_internals_v5_gcc_libstdcpp_cxxabi1011__",
            "share/cmake/Torch/TorchConfig.cmake": '"-D_GLIBCXX_USE_CXX11_ABI=0"' * is_old,
            "utils/cpp_extension.py": "c++17\n  ... -std=c++20" if is_old else "c++20",
            "version.py": f"cuda: Optional[str] = {cuda!r}",
            **(extra or {}),
        }.items():
            wheel.writestr(f"torch/{name}", contents)
    return data.getvalue()


@pytest.fixture
def unpack_from(workspace, tmp_path, monkeypatch, capsys):
    def unpack_from(index):
        monkeypatch.setenv("WHEELMATRIX_TORCH_INDEX", str(index))
        bazel.main("torch", str(workspace.folder), str(tmp_path), "linux", "12.4", "2.6.0")
        return json.loads(capsys.readouterr().out)

    return unpack_from


@pytest.fixture
def unpack(unpack_from, server):
    """From an index like PyTorch's, which lists the hash of `listed`, or of the wheel."""

    def unpack(wheel, listed=None):
        others = [
            f"torch-{version}-cp313-{tags}.whl"
            for version in ("2.6.0+cu124", "2.6.1+cu124", "2.6.0+cpu")
            for tags in ("cp313-linux_x86_64", "cp313t-linux_x86_64", "cp313-win_amd64")
        ][1:]
        fragment = "" if listed == b"" else f"#sha256={hashlib.sha256(listed or wheel).hexdigest()}"
        link = f'<a href="/{NAME}{fragment}">torch</a>'
        server.pages |= {"/cu124/torch/": link + server.listing(others), f"/{NAME}": wheel}
        return unpack_from(server.url)

    return unpack


@pytest.mark.parametrize("is_old", [False, True])
def test_known_headers_and_abi_come_without_the_rest(unpack, server, tmp_path, is_old):
    first = unpack(wheel := torch_wheel(is_old=is_old, library_bytes=40 << 20))
    server.bytes_sent = 0
    assert (facts := unpack(wheel)) == first
    assert server.bytes_sent < 10 << 20
    assert list(read(tmp_path / "torch")) == [COMMON]
    assert facts["standard"] == ("c++17" if is_old else "c++20")
    assert f"-D_GLIBCXX_USE_CXX11_ABI={1 - is_old}" in facts["flags"]
    assert ('-DPYBIND11_BUILD_ABI="_cxxabi1011"' in facts["flags"]) == is_old


def test_a_torch_that_is_not_the_cells(unpack, server):
    with pytest.raises(SystemExit, match=r"is built for CUDA 12.6, not CUDA 12.4"):
        unpack(torch_wheel("12.6"))
    unpack(torch_wheel())
    server.serves_ranges = False
    with pytest.raises(SystemExit, match="does not serve ranges"):
        unpack(torch_wheel())


def test_a_new_build_must_have_the_hash_that_its_index_lists(unpack, workspace, tmp_path):
    with pytest.raises(SystemExit, match="but its index lists"):
        unpack(torch_wheel(extra={COMMON: "changed"}), listed=torch_wheel())
    assert not (tmp_path / "torch").exists()
    assert not (workspace.folder / LOCK_FILE).exists()


def test_an_index_without_hashes_needs_a_line_in_the_lock_file(unpack, workspace):
    with pytest.raises(SystemExit, match="nothing vouches for it") as refusal:
        unpack(torch_wheel(), listed=b"")
    (workspace.folder / LOCK_FILE).write_text(str(refusal.value).splitlines()[-1])
    assert unpack(torch_wheel(), listed=b"")["standard"] == "c++20"


@pytest.mark.parametrize(
    "change",
    [
        {COMMON: "#define PYBIND11_VERSION_MAJOR 3 "},
        {"include/stdio.h": ""},
        {"share/cmake/Torch/TorchConfig.cmake": "-D_GLIBCXX_USE_CXX11_ABI=0"},
        {"utils/cpp_extension.py": "c++17"},
    ],
)
def test_a_build_cannot_change_later_even_with_its_indexs_consent(unpack, change):
    unpack(torch_wheel())
    with pytest.raises(SystemExit, match=r"have the hash \w{64}, not \w{64}"):
        unpack(torch_wheel(extra=change))


def test_a_folders_wheel_is_held_to_its_first_hash(unpack_from, tmp_path):
    (tmp_path / NAME).write_bytes(torch_wheel())
    unpack_from(tmp_path)
    (tmp_path / NAME).write_bytes(torch_wheel(extra={COMMON: "changed"}))
    with pytest.raises(SystemExit, match="have the hash"):
        unpack_from(tmp_path)


@pytest.mark.parametrize("name", [NAME, NAME.replace("+cu124", "")])
def test_pypis_builds_are_held_to_the_built_in_hashes(unpack_from, pypi, workspace, name):
    wheel = torch_wheel()
    link = f'<a href="/{name}#sha256={hashlib.sha256(wheel).hexdigest()}">torch</a>'
    pypi.pages |= {"/simple/torch/": link, f"/{name}": wheel}
    with pytest.raises(SystemExit, match="have the hash"):
        unpack_from("pypi")

    workspace.add(FOLDER + EXTENSION, links_torch=True)
    cells = [cell for cell in workspace.plan() if cell["status"] == "build"]
    builds = {"{torch} {cuda} {platform}".format(**cell) for cell in cells}
    assert builds == known_hashes(workspace.folder).keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2.6.0+cu124 12.4 linux abc", ":1: must be a torch"),
        (f"1 2 linux {'0' * 64}\n1 2 linux {'1' * 64}", ":2: gives 1 2 linux a second hash"),
    ],
)
def test_a_bad_lock_file(unpack, workspace, text, message):
    (workspace.folder / LOCK_FILE).write_text(text)
    with pytest.raises(SystemExit, match=message):
        unpack(torch_wheel())
