"""How the process's programs use the CPU."""

import numbers

from pterun import _native
from pterun.errors import InputError


def get_num_threads() -> int:
    """How many threads an operator may use, counting the one that calls it."""
    return _native.get_num_threads()


def set_num_threads(count: int) -> None:
    """Set it for every program that was loaded without `threads`. Results do not depend on it."""
    _native.set_num_threads(checked_thread_count(count))


def checked_thread_count(count: int) -> int:
    if not isinstance(count, numbers.Integral) or not 1 <= count <= _native.MAX_THREADS:
        raise InputError(
            f"the thread count is {count!r}, but must be an int from 1 to {_native.MAX_THREADS}"
        )
    return int(count)


def get_isa() -> str:
    """The kernels' instruction set, as PTERUN_ISA names it: "avx2" or "neon_dot", say."""
    return _native.isa()
