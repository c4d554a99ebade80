"""What an extension compiles against: torch's headers, and the flags that torch was built with."""

import hashlib
import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import parse_wheel_filename

from wheelmatrix.axes import Platform
from wheelmatrix.errors import MatrixError
from wheelmatrix.settings import PYPI
from wheelmatrix.torch_lock import LOCK_FILE, known_hashes, remember
from wheelmatrix.torch_wheel import TorchWheel

MAX_HEADER_BYTES = 512 << 20


@dataclass(frozen=True)
class _Sdk:
    headers: dict[str, bytes]
    flags: list[str]
    standard: str

    @property
    def sha256(self) -> str:
        """Of all that a compiler gets from torch. Lock files depend on this very form."""
        files = {name: hashlib.sha256(data).hexdigest() for name, data in self.headers.items()}
        text = json.dumps([files, self.flags, self.standard], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


def _flags(archive: zipfile.ZipFile) -> list[str]:
    # Its libraries would mislead: those with the old ABI hold some symbols of the new one too.
    config = archive.read("torch/share/cmake/Torch/TorchConfig.cmake")
    has_new_abi = b"-D_GLIBCXX_USE_CXX11_ABI=0" not in config
    flags = [f"-D_GLIBCXX_USE_CXX11_ABI={has_new_abi:d}", "-DTORCH_API_INCLUDE_EXTENSION_H"]
    # Before pybind11 3, modules share types only if these name the same compiler.
    common = archive.read("torch/include/pybind11/detail/common.h")
    if re.search(rb"define PYBIND11_VERSION_MAJOR 2\b", common):
        is_linux = "torch/lib/libtorch_python.so" in archive.namelist()
        bindings = archive.read("torch/lib/libtorch_python.so") if is_linux else b""
        if key := re.search(
            rb"__pybind11_internals_v\d+(_[a-z]+)(_[a-z]+)(_cxxabi\d+)__", bindings
        ):
            names = zip(("COMPILER_TYPE", "STDLIB", "BUILD_ABI"), key.groups(), strict=True)
            flags += [f'-DPYBIND11_{name}="{value.decode()}"' for name, value in names]
    return flags


def _read(wheel: TorchWheel) -> _Sdk:
    with wheel.open() as archive:
        entries = [
            entry
            for entry in sorted(archive.infolist(), key=lambda entry: entry.header_offset)
            if entry.filename.startswith("torch/include/") and not entry.is_dir()
        ]
        if sum(entry.file_size for entry in entries) > MAX_HEADER_BYTES:
            raise MatrixError(f"{wheel.filename} has over {MAX_HEADER_BYTES >> 20} MiB of headers")
        for entry in entries:
            if ".." in entry.filename.split("/"):
                raise MatrixError(f"{wheel.filename} has a header outside its folder")
        headers = {entry.filename: archive.read(entry) for entry in entries}
        # An example in its docstrings names C++20 long before torch took it up.
        code = re.sub(rb"(?m)^\s*(\.\.\.|>>>).*", b"", archive.read("torch/utils/cpp_extension.py"))
        return _Sdk(headers, _flags(archive), "c++20" if b"c++20" in code else "c++17")


def _read_checked(wheel: TorchWheel, build: str, packages: Path) -> _Sdk:
    lock = packages / LOCK_FILE
    if expected := known_hashes(packages).get(build):
        if (sdk := _read(wheel)).sha256 != expected:
            raise MatrixError(
                f"the headers of {wheel.filename} have the hash {sdk.sha256}, not {expected}."
                f" If you trust that wheel, give {build} its hash in {lock}"
            )
        return sdk
    if wheel.index and not wheel.listed_sha256:
        raise MatrixError(
            f"{wheel.index.url} gives no sha256 for {wheel.filename}, so nothing vouches for it."
            f" If you trust it, add this line to {lock}:\n{build} {_read(wheel).sha256}"
        )
    with wheel.whole() as local:
        sdk = _read(local)
    remember(packages, f"{build} {sdk.sha256}")
    return sdk


def hash_of_sdk(wheel: TorchWheel) -> str:
    """For a lock file: from the whole wheel, which must have the hash that its index lists."""
    if not wheel.listed_sha256:
        raise MatrixError(f"its index gives no sha256 for {wheel.filename}")
    with wheel.whole() as local:
        return _read(local).sha256


def check_headers(wheel: TorchWheel, platform: Platform, index: str, packages: Path) -> _Sdk:
    """If the build's hash is known, the wheel is read in parts. Otherwise it is read whole, held to
    the index's hash, and then added to the lock file in `packages`.
    """
    version = parse_wheel_filename(wheel.filename)[1]
    # PyPI has no labels like +cu130, so a mirror cannot escape the built-in hash by adding one.
    build = f"{version.public if index == PYPI else version} {wheel.cuda} {platform}"
    return _read_checked(wheel, build, packages)


def unpack_sdk(
    wheel: TorchWheel, platform: Platform, index: str, packages: Path, folder: Path
) -> dict[str, object]:
    """Writes FOLDER/torch/include, and returns the arguments of the torch_sdk rule."""
    sdk = check_headers(wheel, platform, index, packages)
    for name, contents in sdk.headers.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    return {"flags": sdk.flags, "standard": sdk.standard}
