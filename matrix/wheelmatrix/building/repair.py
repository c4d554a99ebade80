"""Gives the wheel of a package's own build its cell's name, requirements and search paths."""

import os
import posixpath
import re
import subprocess
import sys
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


def _binaries(files: Files, scratch: Path) -> list[Binary]:
    found = []
    for name, (data, _) in files.items():
        # Objects and cubins are ELF files too.
        if data.startswith(b"\x7fELF") and data[16] in (2, 3):
            (copy := scratch / "binary").write_bytes(data)
            with copy.open("rb") as file:
                found.append(read_binary(name, file, False, ()))
    return list(filter(None, found))


def _run(command: list[str | Path], variables: dict[str, str] | None = None) -> None:
    result = subprocess.run(command, env=variables, capture_output=True, errors="replace")
    if result.returncode:
        raise MatrixError(f"cannot repair the wheel: {result.stderr.strip()[-1000:]}")


def _with_borrowed_libraries(
    wheel: Path, job: Job, gcc: Path, conda: Path | None, scratch: Path
) -> Files:
    """OpenMP, unless torch brings it, and whatever it links of conda-forge's."""
    binaries = _binaries(files := _read(wheel), scratch)
    own = {name for binary in binaries for name in binary.names}
    needed = {name for binary in binaries for name in binary.needed} - own
    everywhere = (*group("glibc"), "libstdc++.so.6", "libgcc_s.so.1", "libz.so.1")
    borrowed = {"libgomp.so.1"} & needed if not job.links_torch else set()
    if conda:
        lent = {name for name in needed if (conda / "lib" / name).exists()}
        borrowed |= lent.difference(everywhere, ["libgomp.so.1"])
    if not borrowed:
        return files
    folders = [prefix / "lib" for prefix in (conda, gcc) if prefix]
    variables = {**os.environ, "PATH": str(gcc / "bin")}
    variables["AUDITWHEEL_LD_LIBRARY_PATH"] = os.pathsep.join(map(str, folders))
    options = [f"--exclude={name}" for name in sorted(needed - borrowed)]
    options += [f"--plat={job.filename.removesuffix('.whl').rpartition('-')[2]}", "--only-plat"]
    _run(
        [sys.executable, "-m", "auditwheel", "repair", *options, "-w", scratch / "lent", wheel],
        variables,
    )
    return _read(next(scratch.glob("lent/*.whl")))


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


def _mend_search_paths(files: Files, job: Job, gcc: Path, scratch: Path) -> list[str]:
    """Returns the requirements that bring NVIDIA's libraries, which otherwise torch does."""
    binaries, cuda = _binaries(files, scratch), Version(job.cuda) if job.cuda else None
    for binary in binaries:
        if (paths := _search_paths(binary, binaries, cuda)) != binary.search_paths:
            (copy := scratch / "binary").write_bytes(files[binary.path][0])
            change = (
                ["--force-rpath", "--set-rpath", ":".join(paths)] if paths else ["--remove-rpath"]
            )
            _run([gcc / "bin/patchelf", *change, copy])
            files[binary.path] = copy.read_bytes(), EXECUTABLE
    own = {name for binary in binaries for name in binary.names}
    needed = sorted({name for binary in binaries for name in binary.needed} - own)
    libraries = [] if job.links_torch else nvidia_libraries(needed, cuda)
    return [nvidia_requirement(library, cuda) for library in libraries if cuda]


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
    files = _with_borrowed_libraries(wheel, job, gcc, conda, scratch) if gcc else _read(wheel)
    added = _mend_search_paths(files, job, gcc, scratch) if gcc else []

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
