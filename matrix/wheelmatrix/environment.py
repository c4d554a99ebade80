"""What the running Python has, read without importing torch."""

import platform
import re
import sys
import sysconfig
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.version import InvalidVersion, Version

from wheelmatrix.axes import LINUX, LINUX_AARCH64, WINDOWS, Platform
from wheelmatrix.errors import MatrixError

_PLATFORMS = {
    ("Linux", "x86_64"): LINUX,
    ("Linux", "aarch64"): LINUX_AARCH64,
    ("Windows", "AMD64"): WINDOWS,
}


@dataclass(frozen=True)
class Environment:
    platform: Platform
    python: str
    torch: Version | None
    cuda: str | None  # The line that torch was built with.


def running_environment() -> Environment:
    system = platform.system(), platform.machine()
    if system not in _PLATFORMS:
        raise MatrixError(f"there are no wheels for {' on '.join(system)}")
    abi = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    python = f"{sys.version_info.major}.{sys.version_info.minor}{abi}"
    try:
        torch = metadata.distribution("torch")
        # PyPI's builds have no +cu130 in their version, so only this file tells.
        facts = Path(str(torch.locate_file("torch/version.py"))).read_text(encoding="utf-8")
        version = Version(torch.version)
    except metadata.PackageNotFoundError:
        return Environment(_PLATFORMS[system], python, None, None)
    except (OSError, InvalidVersion) as error:
        raise MatrixError(f"cannot tell which torch is installed: {error}") from None
    cuda = re.search(r"^cuda\b.*= *['\"](\d+\.\d+)", facts, re.M)
    return Environment(_PLATFORMS[system], python, version, cuda[1] if cuda else None)
