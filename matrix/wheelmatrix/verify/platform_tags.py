"""Whether the native code is what the wheel's tags promise."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.cuda_major import major_in_project
from wheelmatrix.verify.report import Report, some_of
from wheelmatrix.verify.symbol_table import numbers


@dataclass(frozen=True)
class Target:
    tag: str
    family: str  # windows, manylinux, musllinux or linux.
    machine: str
    # auditwheel's, for Linux.
    policy: Any = None
    glibc: tuple[int, ...] | None = None

    @property
    def system(self) -> str:
        return "windows" if self.family == "windows" else "linux"


@cache
def _policies(family: str) -> list[Any]:
    text = (resources.files("auditwheel") / "policy" / f"{family}-policy.json").read_bytes()
    return [policy for policy in json.loads(text) if policy["name"] != "linux"]


def target_of(tag: str) -> Target | None:
    """None for a platform that the gate does not know."""
    if tag in ("win32", "win_amd64", "win_arm64"):
        return Target(tag, "windows", tag.removeprefix("win_"))
    match = re.fullmatch(r"((manylinux|musllinux|linux)(?:\d+|_\d+_\d+)?)_(\w+)", tag)
    if not match:
        return None
    name, family, machine = match.groups()
    if family == "linux":  # It promises no glibc.
        return Target(tag, family, machine, _policies("manylinux")[-1])
    name = next((p["name"] for p in _policies(family) if name in p["aliases"]), name)
    # A tag between two policies has the libraries of the older, and a glibc of its own.
    older = [p for p in _policies(family) if numbers(p["name"]) <= numbers(name)]
    if not older or machine not in older[-1]["symbol_versions"]:
        return None
    glibc = numbers(name) if family == "manylinux" else None
    return Target(tag, family, machine, older[-1], glibc)


def targets_to_check(targets: Iterable[Target]) -> list[Target]:
    """Several tags of one kind name the same policy, or looser ones besides."""
    loosest_first = sorted(targets, key=lambda target: target.glibc or (99,), reverse=True)
    return list({(target.family, target.machine): target for target in loosest_first}.values())


def check_purity(wheel: Contents, is_purelib: bool, report: Report) -> None:
    """Programs are let through, since pure wheels carry launchers for Windows."""
    is_any = "any" in wheel.name.platform_tags
    is_for_several = len({library.system for library in wheel.libraries}) > 1
    for library in wheel.libraries:
        scheme = re.match(r"[^/]+\.data/(\w+)/", library.path)
        if is_any:
            message = "is native code, but the platform tag is any"
            report.fault_if(not is_for_several, "purelib", message, library.path)
        elif scheme[1] == "purelib" if scheme else is_purelib:
            # Python imports from both folders, and they are nearly always one.
            why = "lies under purelib" if scheme else "WHEEL has Root-Is-Purelib: true"
            report.remark("purelib", f"is native code, but {why}", library.path)
            break
    if not (is_any or wheel.binaries or wheel.has_other_native_code):
        message = "it has a platform tag, but no native code; tag it any"
        report.fault_if(_has_lost_its_native_code(wheel), "purelib", message)


def _has_lost_its_native_code(wheel: Contents) -> bool:
    """Headers, data or requirements can be a reason for a platform tag too."""
    files = [path for path in wheel.archive.sizes if not re.match(r"[^/]+\.dist-info/", path)]
    has_abi = any(tag.abi != "none" for tag in wheel.name.tags)
    is_only_python = all(path.endswith((".py", ".pyi", "/py.typed")) for path in files)
    return bool(files) and (has_abi or (is_only_python and not wheel.requirements))


def check_machine(wheel: Contents, target: Target, report: Report) -> list[Binary]:
    """Returns the binaries that are for this machine. Those for others may ride along."""
    native = [b for b in wheel.binaries if (b.system, b.machine) == (target.system, target.machine)]
    for binary in (binary for binary in wheel.binaries if binary not in native):
        is_windows_program = not binary.is_library and binary.system == "windows"
        if is_windows_program and (target.system != "windows" or binary.machine == "win32"):
            continue  # It is a launcher, or one that every Windows runs.
        if binary.is_extension or (binary.is_library and binary.system == target.system):
            is_spare = any(other.is_library and other.resembles(binary) for other in native)
        else:
            is_spare = bool(native)
        message = f"is for {binary.system} on {binary.machine}, but the tag is {target.tag}"
        report.fault_if(not is_spare, "machine", message, binary.path)
    return native


def check_symbol_versions(
    wheel: Contents, target: Target, binaries: Iterable[Binary], report: Report
) -> None:
    if not target.glibc:
        return
    in_practice = _oldest_with_its_cuda(wheel, target)

    def is_too_new(version: str, target: Target) -> bool:
        allowed = target.policy["symbol_versions"][target.machine]
        family, _, number = version.partition("_")
        if family == "GLIBC" and target.glibc and re.fullmatch(r"[\d.]+", number):
            return numbers(number)[:2] > target.glibc
        return family in allowed and number not in allowed[family]

    for binary in binaries:
        for (library, version), symbols in sorted(binary.versions.items()):
            if library not in wheel.library_names and is_too_new(version, target):
                named = some_of([f"{symbol}@{version}" for symbol in symbols]) or version
                message = f"needs {named}, which is newer than {target.tag} allows"
                report.fault_if(is_too_new(version, in_practice), "symbols", message, binary.path)


def _oldest_with_its_cuda(wheel: Contents, target: Target) -> Target:
    """From 12.5, CUDA itself supports nothing older than manylinux_2_28."""
    line, major = wheel.name.cuda, major_in_project(wheel.name.project)
    is_recent = line.release >= (12, 5) if line else (major or 0) >= 12
    if is_recent and target.glibc and target.glibc < (2, 28):
        return target_of(f"manylinux_2_28_{target.machine}") or target
    return target
