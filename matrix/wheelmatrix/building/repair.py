"""Gives the wheel of a package's own build its cell's name, requirements and search paths."""

import hashlib
import posixpath
import re
import subprocess
import zipfile
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.tags import parse_tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from wheelmatrix.building.job import Job
from wheelmatrix.errors import MatrixError
from wheelmatrix.flags import nvidia_libraries, nvidia_requirement, search_paths
from wheelmatrix.sources.metadata import requirements_for
from wheelmatrix.standalone.wheel_writer import EXECUTABLE, PLAIN, write_wheel
from wheelmatrix.verify.binary import Binary, installed_path
from wheelmatrix.verify.contents import read_binary
from wheelmatrix.verify.dist_info import headers
from wheelmatrix.verify.libraries import group

Files = dict[str, tuple[bytes, int]]

_ON_EVERY_LINUX = ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1")
_GCC_LICENSE = "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"


def _read(wheel: Path) -> Files:
    with zipfile.ZipFile(wheel) as archive:
        entries = (entry for entry in archive.infolist() if not entry.is_dir())
        return {
            entry.filename: (
                archive.read(entry),
                EXECUTABLE if entry.external_attr >> 16 & 0o100 else PLAIN,
            )
            for entry in entries
        }


class _Linux:
    """Edits the ELF files among `files`."""

    def __init__(self, files: Files, job: Job, gcc: Path, scratch: Path) -> None:
        self._files, self._job, self._gcc, self._copy = files, job, gcc, scratch / "binary"
        self._cuda = Version(job.cuda) if job.cuda else None
        self._binaries = list(filter(None, map(self._read, files)))

    def _read(self, path: str) -> Binary | None:
        # Objects and cubins are ELF files too.
        if not (data := self._files[path][0]).startswith(b"\x7fELF") or data[16] not in (2, 3):
            return None
        self._copy.write_bytes(data)
        with self._copy.open("rb") as file:
            return read_binary(path, file, False, ())

    def _patch(self, path: str, *options: str) -> None:
        self._copy.write_bytes(self._files[path][0])
        command: list[str | Path] = [self._gcc / "bin/patchelf", *options, self._copy]
        if (result := subprocess.run(command, capture_output=True, errors="replace")).returncode:
            raise MatrixError(f"cannot repair {path}: {result.stderr.strip()}")
        self._files[path] = self._copy.read_bytes(), EXECUTABLE

    def _unshipped(self) -> list[str]:
        own = {name for binary in self._binaries for name in binary.names}
        return sorted({name for binary in self._binaries for name in binary.needed} - own)

    def _lender(self, name: str, conda: Path | None) -> Path | None:
        if name == "libgomp.so.1":
            return None if self._job.links_torch else self._gcc  # A process must not have two.
        is_users = name in (*group("glibc"), *_ON_EVERY_LINUX) or nvidia_libraries(
            [name], self._cuda
        )
        return conda if conda and not is_users and (conda / "lib" / name).exists() else None

    def borrow(self, conda: Path | None) -> None:
        """OpenMP and conda-forge's libraries come along, under names that no other wheel has."""
        while lent := {n: lender for n in self._unshipped() if (lender := self._lender(n, conda))}:
            name, lender = lent.popitem()
            data, (stem, _, rest) = (lender / "lib" / name).read_bytes(), name.partition(".")
            new_name = f"{stem}-{hashlib.sha256(data).hexdigest()[:8]}.{rest}"
            path = f"{self._job.filename.partition('-')[0]}.libs/{new_name}"
            self._files[path] = data, EXECUTABLE
            self._patch(path, "--set-soname", new_name)
            self._binaries += filter(None, [self._read(path)])
            for binary in (each for each in self._binaries if name in each.needed):
                self._patch(binary.path, "--replace-needed", name, new_name)
                binary.needed[binary.needed.index(name)] = new_name

    def mend_search_paths(self) -> None:
        for binary in self._binaries:
            if (paths := _search_paths(binary, self._binaries, self._cuda)) != binary.search_paths:
                change = "--force-rpath", "--set-rpath", ":".join(paths)
                self._patch(binary.path, *(change if paths else ["--remove-rpath"]))

    def requirements(self) -> list[str]:
        """Those that bring NVIDIA's libraries, which otherwise torch does."""
        if self._job.links_torch or not (cuda := self._cuda):
            return []
        return [
            nvidia_requirement(each, cuda) for each in nvidia_libraries(self._unshipped(), cuda)
        ]


def _search_paths(binary: Binary, others: Iterable[Binary], cuda: Version | None) -> list[str]:
    """Those that it had within the environment, and those that lead to what it needs."""
    home = posixpath.dirname(installed_path(binary.path)) or "."
    paths = [path for path in binary.search_paths if re.match(r"\$\{?ORIGIN", path)]
    for other in others:
        if other.name in binary.needed:
            folder = posixpath.dirname(installed_path(other.path)) or "."
            if not home.startswith(".."):
                paths.append(f"$ORIGIN/{posixpath.relpath(folder, home)}".removesuffix("/."))
    if not home.startswith(".."):
        paths += search_paths(installed_path(binary.path).count("/"), binary.needed, cuda)
    return list(dict.fromkeys(paths))


def _metadata(text: bytes, job: Job, added: list[str]) -> bytes:
    fields, _, description = text.replace(b"\r\n", b"\n").partition(b"\n\n")
    dependencies = None if job.dependencies is None else map(Requirement, job.dependencies)
    kept = requirements_for(headers(text), dependencies, job.siblings)
    requirements = dict.fromkeys([*map(str, kept), *job.requirements, *added])
    first, *rest = re.split(r"\n(?![ \t])", fields.decode().strip())
    rest = [line for line in rest if not re.match("(?i)(name|version|requires-dist):", line)]
    lines = [first, f"Name: {job.name}", f"Version: {job.version}", *rest]
    lines += [f"Requires-Dist: {requirement}" for requirement in requirements]
    return "\n".join([*lines, "", ""]).encode() + description


def repair(
    wheel: Path, job: Job, gcc: Path | None, conda: Path | None, scratch: Path, out: Path
) -> None:
    made, wanted = parse_wheel_filename(wheel.name)[1], Version(job.version)
    if made.base_version != wanted.base_version:
        raise MatrixError(f"the build made version {made}, but package.yml has {wanted.public}")
    files, added = _read(wheel), []
    if gcc:
        linux = _Linux(files, job, gcc, scratch)
        linux.borrow(conda)
        linux.mend_search_paths()
        added = linux.requirements()

    name, version, tag = job.filename.removesuffix(".whl").split("-", 2)
    files = {
        re.sub(
            r"^[^/]+(\.(dist-info|data)/)", lambda match: f"{name}-{version}{match[1]}", path
        ): file
        for path, file in files.items()
    }
    info = f"{name}-{version}.dist-info"
    files[f"{info}/METADATA"] = _metadata(files[f"{info}/METADATA"][0], job, added), PLAIN
    lines = ["Wheel-Version: 1.0", "Generator: wheelmatrix", "Root-Is-Purelib: false"]
    lines += [f"Tag: {each}" for each in parse_tag(tag)]
    files[f"{info}/WHEEL"] = "\n".join([*lines, ""]).encode(), PLAIN
    if gcc:
        files[f"{info}/licenses/LICENSE.gcc"] = (gcc / _GCC_LICENSE).read_bytes(), PLAIN
    del files[f"{info}/RECORD"]
    order = sorted(files, key=lambda path: (path.startswith(info), path))
    write_wheel(out, {path: files[path] for path in order}, f"{info}/RECORD")
