"""What a program may ask of the process."""

import numbers

from pterun import _native
from pterun.errors import InputError

# In the order of pterun_limit.
_NAMES = ("memory", "loop_turns", "values")


def get_limits() -> dict[str, int]:
    return {name: _native.get_limit(number) for number, name in enumerate(_NAMES)}


def set_limits(**limits: int) -> None:
    """Change any of `memory` (in bytes), `loop_turns` and `values`, for the whole process."""
    for name, value in limits.items():
        if name not in _NAMES:
            raise InputError(f"there is no limit {name!r}; they are {', '.join(_NAMES)}")
        if not isinstance(value, numbers.Integral) or not 0 < value < 2**63:
            raise InputError(f"the {name} limit is {value!r}, but must be a positive 64-bit int")
    before = get_limits()
    try:
        for name, value in limits.items():
            _native.set_limit(_NAMES.index(name), int(value))
    except InputError:
        set_limits(**before)
        raise
