"""What an extension compiles against: torch's headers, and the flags that torch was built with."""

import re
import zipfile
from pathlib import Path

from wheelmatrix.torch_wheel import TorchWheel


def _flags(archive: zipfile.ZipFile) -> list[str]:
    # Its libraries would mislead: those with the old ABI hold some symbols of the new one too.
    config = archive.read("torch/share/cmake/Torch/TorchConfig.cmake")
    has_new_abi = b"-D_GLIBCXX_USE_CXX11_ABI=0" not in config
    flags = [f"-D_GLIBCXX_USE_CXX11_ABI={has_new_abi:d}", "-DTORCH_API_INCLUDE_EXTENSION_H"]
    # Before pybind11 3, modules share types only if these name the same compiler.
    common = archive.read("torch/include/pybind11/detail/common.h")
    if re.search(rb"define PYBIND11_VERSION_MAJOR 2\b", common):
        bindings = archive.read("torch/lib/libtorch_python.so")
        if key := re.search(
            rb"__pybind11_internals_v\d+(_[a-z]+)(_[a-z]+)(_cxxabi\d+)__", bindings
        ):
            names = zip(("COMPILER_TYPE", "STDLIB", "BUILD_ABI"), key.groups(), strict=True)
            flags += [f'-DPYBIND11_{name}="{value.decode()}"' for name, value in names]
    return flags


def unpack_sdk(wheel: TorchWheel, folder: Path) -> dict[str, object]:
    """Writes FOLDER/torch/include, and returns the arguments of the torch_sdk rule."""
    with wheel.open() as archive:
        headers = [
            entry for entry in archive.infolist() if entry.filename.startswith("torch/include/")
        ]
        archive.extractall(folder, sorted(headers, key=lambda entry: entry.header_offset))
        is_cxx20 = b"c++20" in archive.read("torch/utils/cpp_extension.py")
        return {"flags": _flags(archive), "standard": "c++20" if is_cxx20 else "c++17"}
