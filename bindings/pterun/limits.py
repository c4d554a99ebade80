"""What a program may ask of the process."""

import numbers
from collections.abc import Mapping

from pterun import _native
from pterun.errors import InputError

# In the order of pterun_limit.
_NAMES = ("memory", "loop_turns", "values")


def get_limits() -> dict[str, int]:
    return {name: _native.get_limit(number) for number, name in enumerate(_NAMES)}


def checked_limits(limits: Mapping[str, int]) -> tuple[int, int, int]:
    """In the order of pterun_limit, with 0 for those that are not given."""
    if not isinstance(limits, Mapping):
        raise InputError(f"the limits are {limits!r}, but must be like {{'memory': 2**30}}")
    for name, value in limits.items():
        if name not in _NAMES:
            raise InputError(f"there is no limit {name!r}; they are {', '.join(_NAMES)}")
        if not isinstance(value, numbers.Integral) or not 0 < value < 2**63:
            raise InputError(f"the {name} limit is {value!r}, but must be a positive 64-bit int")
    memory, loop_turns, values = (int(limits.get(name, 0)) for name in _NAMES)
    return memory, loop_turns, values


def set_limits(**limits: int) -> None:
    """Change any of `memory` (in bytes), `loop_turns` and `values`, where a load did not set it."""
    checked_limits(limits)
    before = get_limits()
    try:
        for name, value in limits.items():
            _native.set_limit(_NAMES.index(name), int(value))
    except InputError:
        set_limits(**before)
        raise
