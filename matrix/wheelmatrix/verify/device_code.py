"""Whether the cubins and PTX are those of the wheel's cell, and which GPUs they cover."""

import functools
import operator
import re
from dataclasses import replace

from packaging.version import Version

from wheelmatrix.arch import ArchList
from wheelmatrix.axes import minor
from wheelmatrix.gpus import DeviceCode, coverage
from wheelmatrix.grid import Wheel
from wheelmatrix.package import Package
from wheelmatrix.settings import ARCH_LIST_VARIABLE, Settings
from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.report import Report
from wheelmatrix.wheel_name import platform_of


def _cuda_line(wheel: Contents) -> Version | None:
    """Failing the file name, the oldest that has the runtime library that it needs."""
    needed = " ".join(name for binary in wheel.binaries for name in binary.needed)
    match = re.search(r"(?:libcudart\.so\.|cudart64_)(\d\d)", needed)
    return wheel.name.cuda or (Version(f"{match[1]}.0") if match else None)


def check_device_code(
    wheel: Contents, package: Package | None, settings: Settings, report: Report
) -> None:
    name = wheel.name
    carriers = [binary for binary in wheel.binaries if binary.device_code]
    report.device_code = functools.reduce(
        operator.or_, (binary.device_code for binary in carriers), DeviceCode()
    )
    if carriers:
        is_arm = any(tag.endswith("aarch64") for tag in name.platform_tags)
        report.gpus = coverage(report.device_code, _cuda_line(wheel), is_arm)

    planned = next((c.wheel for c in name.grid(package, settings) if name.is_for(c)), None)
    if package and (not planned or Version(name.version.public) != package.version):
        return report.fault("plan", f"{package.path} plans no such wheel")
    if not name.cuda:
        if carriers:
            report.notes.append("its name has no CUDA line, so there is no arch list to compare")
        return None
    if not planned:
        platform = next(filter(None, map(platform_of, name.platform_tags)), name.platform_tags[0])
        torch = f", torch {minor(name.torch)}" if name.torch else ""
        message = f"the grid has no cell for CUDA {name.cuda}{torch} on {platform}"
        return report.cannot_check("device-code", f"{message}, so there is no arch list to compare")

    expected, listed = DeviceCode.of_list(planned.arch_list), " ".join(map(str, planned.arch_list))
    if listed and name.project in settings.trial_arch_lists:
        report.notes.append(f"{ARCH_LIST_VARIABLE} makes its arch list {listed}; do not publish it")
    if expected and not carriers and not report.unchecked:
        report.fault("device-code", f"it has no device code, but its arch list is {listed}")
    if planned.is_own_build and carriers:
        return _check_own_build(planned, report)
    for binary in carriers:
        arches = _arches_of(binary, planned, settings)
        expected, listed = DeviceCode.of_list(arches), " ".join(map(str, arches))
        differences = {
            "lacks": expected - binary.device_code,
            "has an extra": binary.device_code - expected,
        }
        if found := [f"{verb} {code}" for verb, code in differences.items() if code]:
            report.fault(
                "device-code", f"{' and '.join(found)}; its arch list is {listed}", binary.path
            )
    return None


def _arches_of(binary: Binary, planned: Wheel, settings: Settings) -> ArchList:
    for extension in planned.recipe.extensions if planned.recipe and planned.cuda else ():
        if extension.name == binary.path.partition(".")[0].replace("/", "."):
            compilable = settings.policy.compilable.get(planned.cuda or Version("0"), ())
            arches = extension.arches(planned.arch_list, compilable)
            # Linking makes cubins of all the code, and keeps no PTX.
            return tuple(arch.sm for arch in arches) if extension.device_link else arches
    return planned.arch_list


def _check_own_build(planned: Wheel, report: Report) -> None:
    """Such a build may share the GPUs out among its modules, and take sm_90a for sm_90."""
    found, listed = report.device_code, " ".join(map(str, planned.arch_list))
    expected = DeviceCode.of_list(planned.arch_list)
    served = found.cubins | {replace(arch, suffix="") for arch in found.cubins}
    if lacking := DeviceCode(expected.cubins - served):
        advice = "its build ignores the list, so patch it, or list what it makes"
        report.fault("device-code", f"it lacks {lacking}; its arch list is {listed}; {advice}")
    elif found != expected:
        report.remark("device-code", f"it has {found}, but its arch list is {listed}")
