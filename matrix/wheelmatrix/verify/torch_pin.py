"""torch's C++ ABI changes with each minor release, so a wheel that links it must pin one."""

import re

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmatrix.axes import Python, admits, parse_cuda
from wheelmatrix.errors import MatrixError
from wheelmatrix.releases import built_in_builds
from wheelmatrix.settings import PYPI, PYTORCH
from wheelmatrix.stable_abi import StableAbi
from wheelmatrix.torch_wheel import TorchWheel, find_torch
from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.libraries import needs_from
from wheelmatrix.verify.report import Report, some_of
from wheelmatrix.wheel_name import platform_of

# An extension's own function may take a tensor too, so only the start of a name tells.
_CPP_SYMBOL = re.compile(
    r"_Z[A-Z]*(2at|3c10|5torch|6caffe2)\d|(_Z\d+)?THPV?[A-Za-z]|\?.*@(at|c10|torch|caffe2)@"
)


def is_torchs(symbol: str) -> bool:
    return symbol.startswith(("aoti_torch_", "torch_")) or bool(_CPP_SYMBOL.match(symbol))


def _cpp_symbols(binary: Binary, wheel: Contents) -> list[str]:
    """The C functions of torch's stable ABI need no pin."""
    symbols = filter(_CPP_SYMBOL.match, binary.imports)
    return [s for s in symbols if all(s not in other.provides for other in wheel.binaries)]


def torch_range(requirements: list[Requirement], platform_tag: str) -> SpecifierSet:
    """What an installation on that platform, with no extras, asks of torch."""
    is_windows = platform_tag.startswith("win")
    environment = {
        "extra": "",
        "os_name": "nt" if is_windows else "posix",
        "platform_machine": next((m for m in ("x86_64", "aarch64") if m in platform_tag), "AMD64"),
        "platform_system": "Windows" if is_windows else "Linux",
        "sys_platform": "win32" if is_windows else "linux",
    }
    versions = SpecifierSet()
    for requirement in requirements:
        try:
            applies = not requirement.marker or requirement.marker.evaluate(environment)
        except (UndefinedComparison, UndefinedEnvironmentName):
            applies = False
        if applies and canonicalize_name(requirement.name) == "torch":
            versions &= requirement.specifier
    return versions


def check_torch_pin(wheel: Contents, promise: StableAbi, report: Report) -> SpecifierSet | None:
    """Returns the torch to hold the wheel to: its pin, or the oldest that it has promised."""
    links_torch = any(needs_from("torch", binary, wheel) for binary in wheel.binaries)
    linked = [binary for binary in wheel.binaries if links_torch and _cpp_symbols(binary, wheel)]
    built_for = wheel.name.torch
    is_promised = promise.torch and not built_for
    if not linked and not built_for and not is_promised:
        return None
    versions = torch_range(wheel.requirements, wheel.name.platform_tags[0])
    admitted = _admitted_minors(versions)
    if is_promised and promise.torch:
        for binary in linked:
            symbols = some_of(_cpp_symbols(binary, wheel))
            message = f"needs {symbols}, of torch's C++ ABI, but its package has stable_abi.torch"
            report.fault("torch-pin", message, binary.path)
        if admitted and admitted[0] >= promise.torch:
            return None if linked else SpecifierSet(f"=={admitted[0]}.*")
        report.fault("torch-pin", f"it must require torch>={promise.torch}, as stable_abi says")
        return None
    if len(admitted) == 1 and built_for in (None, admitted[0]):
        return versions
    requires = f"requires torch{versions}" if versions else "sets no version of torch"
    message = f"is built against torch's C++ ABI, but the wheel {requires}"
    advice = f"it must pin the minor, as in torch=={built_for or '2.13'}.*"
    report.fault("torch-pin", f"{message}; {advice}", linked[0].path if linked else None)
    return None


def _admitted_minors(versions: SpecifierSet) -> list[Version]:
    minors = [Version(f"{major}.{minor}") for major in range(1, 5) for minor in range(50)]
    return [minor for minor in minors if admits(versions, minor)]


def torch_of(
    wheel: Contents, pin: SpecifierSet, setting: str, python: Python | None = None
) -> TorchWheel:
    """The build of torch that a wheel with this pin is for."""
    tag, cuda = wheel.name.platform_tags[0], wheel.name.cuda
    if not (platform := platform_of(tag)):
        raise MatrixError(f"the grid has no torch for {tag}")
    if labelled := re.search(r"\+(cu\d{3})\b", str(pin)):
        cuda, pin = parse_cuda(labelled[1]), SpecifierSet(str(pin).replace(labelled[0], ""))
    on_pypi = built_in_builds().cuda_on_pypi(platform, _admitted_minors(pin)[0])
    if setting == PYTORCH and cuda == on_pypi:
        setting = PYPI  # It is the same build, and more machines have a mirror of it.
    return find_torch(setting, platform, cuda, pin, python)
