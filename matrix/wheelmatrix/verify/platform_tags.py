"""Whether the native code is what the wheel's tags promise."""

import json
import re
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.report import Report

_MOST_SYMBOLS = 5


@dataclass(frozen=True)
class Target:
    tag: str
    system: str
    machine: str
    # auditwheel's, for Linux.
    policy: Any = None
    glibc: tuple[int, ...] | None = None


@cache
def _policies(family: str) -> list[Any]:
    text = (resources.files("auditwheel") / "policy" / f"{family}-policy.json").read_bytes()
    return [policy for policy in json.loads(text) if policy["name"] != "linux"]


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def target_of(tag: str) -> Target | None:
    """None for a platform that the gate does not know."""
    if tag in ("win32", "win_amd64", "win_arm64"):
        return Target(tag, "windows", tag.removeprefix("win_"))
    match = re.fullmatch(r"((manylinux|musllinux|linux)(?:\d+|_\d+_\d+)?)_(\w+)", tag)
    if not match:
        return None
    name, family, machine = match.groups()
    if family == "linux":  # It promises no glibc.
        return Target(tag, "linux", machine, _policies("manylinux")[-1])
    name = next((p["name"] for p in _policies(family) if name in p["aliases"]), name)
    # A tag between two policies has the libraries of the older, and a glibc of its own.
    older = [p for p in _policies(family) if _numbers(p["name"]) <= _numbers(name)]
    if not older or machine not in older[-1]["symbol_versions"]:
        return None
    glibc = _numbers(name) if family == "manylinux" else None
    return Target(tag, "linux", machine, older[-1], glibc)


def check_purity(wheel: Contents, is_purelib: bool, report: Report) -> None:
    """Programs are let through, since pure wheels carry launchers for Windows."""
    is_any = "any" in wheel.name.platform_tags
    for library in wheel.libraries:
        scheme = re.match(r"[^/]+\.data/(\w+)/", library.path)
        if is_any:
            report.fault("purelib", "is native code, but the platform tag is any", library.path)
        elif scheme[1] == "purelib" if scheme else is_purelib:
            why = "lies under purelib" if scheme else "WHEEL has Root-Is-Purelib: true"
            report.fault("purelib", f"is native code, but {why}", library.path)
            break
    if not (is_any or wheel.binaries or wheel.has_other_native_code):
        report.fault("purelib", "it has a platform tag, but no native code; tag it any")


def check_machine(wheel: Contents, target: Target, report: Report) -> None:
    for binary in wheel.binaries:
        is_launcher = not binary.is_library and binary.system == "windows" != target.system
        if (binary.system, binary.machine) != (target.system, target.machine) and not is_launcher:
            message = f"is for {binary.system} on {binary.machine}, but the tag is {target.tag}"
            report.fault("machine", message, binary.path)


def check_python(wheel: Contents, report: Report) -> None:
    """An extension's file name can tie it to one CPython."""
    pythons: dict[str, set[str]] = {}
    for library in wheel.libraries:
        if match := re.fullmatch(r"(.*)\.cp(?:ython-)?(3\d+t?)m?-[\w-]+\.(so|pyd)", library.path):
            pythons.setdefault(match[1], set()).add(f"cp{match[2]}")
    for abi in sorted({tag.abi.removesuffix("m") for tag in wheel.name.tags} - {"none"}):
        for module, found in pythons.items():
            if abi not in found:
                message = f"is built for {', '.join(sorted(found))}, but the tag is {abi}"
                report.fault("python", message, module)


def check_symbol_versions(wheel: Contents, target: Target, report: Report) -> None:
    if not target.glibc:
        return
    allowed = target.policy["symbol_versions"][target.machine]

    def is_too_new(version: str) -> bool:
        family, _, number = version.partition("_")
        if family == "GLIBC" and target.glibc and re.fullmatch(r"[\d.]+", number):
            return _numbers(number)[:2] > target.glibc
        return family in allowed and number not in allowed[family]

    for binary in wheel.binaries:
        for (library, version), symbols in sorted(binary.versions.items()):
            if library not in wheel.library_names and is_too_new(version):
                _report_version(binary, version, symbols, target, report)


def _report_version(
    binary: Binary, version: str, symbols: list[str], target: Target, report: Report
) -> None:
    named = ", ".join(f"{symbol}@{version}" for symbol in sorted(symbols)[:_MOST_SYMBOLS])
    more = f" and {len(symbols) - _MOST_SYMBOLS} more" if symbols[_MOST_SYMBOLS:] else ""
    message = f"needs {named or version}{more}, which is newer than {target.tag} allows"
    report.fault("symbols", message, binary.path)
