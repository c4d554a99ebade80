"""The values of the grid's axes, and how people write them. Parsers raise ValueError."""

import re
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelmatrix.errors import choices


@dataclass(frozen=True)
class Platform:
    name: str
    wheel_tag: str
    # Its name in //platforms.
    bazel_name: str
    is_arm: bool = False

    def __str__(self) -> str:
        return self.name


LINUX = Platform("linux", "manylinux_2_28_x86_64", "linux_x86_64")
WINDOWS = Platform("windows", "win_amd64", "windows_x86_64")
LINUX_AARCH64 = Platform("linux_aarch64", "manylinux_2_28_aarch64", "linux_aarch64", is_arm=True)
PLATFORMS = (LINUX, WINDOWS, LINUX_AARCH64)


def parse_platform(text: str) -> Platform:
    for platform in PLATFORMS:
        if text.lower() == platform.name:
            return platform
    # Spelling is a poor guide here: "arm64" looks nothing like the name to use.
    meant = LINUX_AARCH64 if re.search("a?arch|arm", text.lower()) else None
    meant = meant or next((p for p in PLATFORMS if text.lower().startswith(p.name[:3])), None)
    raise ValueError(f"unknown platform {text!r}; {choices(str(meant or text), PLATFORMS)}")


def parse_cuda(text: str) -> Version:
    """12.8, or cu128 as PyTorch's index has it."""
    match = re.fullmatch(r"(?:cu)?(\d\d)\.?(\d)", text.lower())
    if not match:
        raise ValueError(f"{text!r} is not a CUDA line; write it like 12.8 or cu128")
    return Version(f"{match[1]}.{match[2]}")


def parse_python(text: str) -> Version:
    """3.12, or cp312."""
    match = re.fullmatch(r"(?:3\.|cp3|py3)(\d\d?)", text.lower())
    if not match:
        raise ValueError(f"{text!r} is not a Python version; write it like 3.12")
    return Version(f"3.{match[1]}")


def parse_torch(text: str) -> Version:
    if not re.fullmatch(r"\d{1,4}\.\d{1,4}(\.\d{1,4})?", text):
        raise ValueError(f"{text!r} is not a torch version; write it like 2.10 or 2.10.0")
    return Version(text)


def minor(version: Version) -> Version:
    return Version(f"{version.major}.{version.minor}")


def names_release(wanted: Version, release: Version) -> bool:
    """2.9 names every patch of it, and 2.9.0 only the one."""
    return release.release[: len(wanted.release)] == wanted.release


def admits(versions: SpecifierSet, wanted: Version) -> bool:
    """Whether any release of that minor satisfies it."""
    named = [spec.version.removesuffix(".*") for spec in versions if spec.operator != "==="]
    candidates = [f"{wanted}.{patch}" for patch in range(10)]
    candidates += [text for text in named if Version(text).release[:2] == wanted.release]
    return any(versions.contains(candidate, prereleases=True) for candidate in candidates)


def cuda_tag(cuda: Version) -> str:
    return f"cu{cuda.major}{cuda.minor}"


def python_tag(python: Version) -> str:
    return f"cp{python.major}{python.minor}"
