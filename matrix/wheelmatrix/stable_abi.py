"""The key stable_abi: a promise to use only what later Pythons or torches keep."""

from dataclasses import dataclass

from packaging.version import Version

from wheelmatrix.axes import Python, minor, parse_python, parse_torch
from wheelmatrix.fields import Field

# Its headers are the first that can be held to an older release.
_FIRST_TORCH = Version("2.10")


@dataclass(frozen=True)
class StableAbi:
    """The oldest version of each that the code supports. None promises nothing."""

    python: Python | None = None
    torch: Version | None = None


def python_define(oldest: Python) -> str:
    return f"Py_LIMITED_API=0x03{oldest.minor:02X}0000"


def torch_define(oldest: Version) -> str:
    return f"TORCH_TARGET_VERSION=0x{oldest.major:02X}{oldest.minor:02X}000000000000"


def read_stable_abi(field: Field | None, links_python: bool, links_torch: bool) -> StableAbi:
    fields = field.record(optional=["python", "torch"]) if field else {}
    for key, is_linked in (("python", links_python), ("torch", links_torch)):
        if key in fields and not is_linked:
            fields[key].fail(f"has no meaning unless links_{key} is true")
    python = fields["python"].value(parse_python) if "python" in fields else None
    torch = minor(fields["torch"].value(parse_torch)) if "torch" in fields else None
    if python and python.is_free_threaded:
        fields["python"].fail(f"a free-threaded Python gets its own wheel; write {minor(python)}")
    if torch and torch < _FIRST_TORCH:
        fields["torch"].fail(f"must be {_FIRST_TORCH} or later, whose headers can keep the promise")
    return StableAbi(python, torch)
