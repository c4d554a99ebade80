"""Takes out of preprocessed C++ what the libraries have and the source cannot use.

The headers of torch and C++ are most of what a compiler reads, and an extension uses little of
them. C++ finds a function, a class, a member or an alias only by its name, so one whose name occurs
nowhere in what stays takes no part in any lookup. Whatever may do something without being named
stays, such as a variable or a virtual function.

A function that stays may be hollowed: its body becomes an instruction that no assembler knows. If
the text still compiles, no code was made from that body.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from declarations import Declaration, members
from reach import Hollow, Reach, Role

_NEEDS_NO_CODE = re.compile(r"\n# \d.*|\n#pragma (?:GCC diagnostic|nv_diag|diag_).*|\n")
LEFT_OUT = "wheelmatrix_left_this_out"
_HOLLOW = f'{{ __asm__ volatile("{LEFT_OUT}"); for (;;); '


def _pieces(parts: Iterable[Declaration], reach: Reach) -> Iterator[str]:
    for part in parts:
        if part.is_whole and part not in reach.kept:
            yield from _NEEDS_NO_CODE.findall(part.text)
        elif part in reach.opened:
            yield from _pieces(members(part), reach)
        elif part in reach.hollow:
            body = _NEEDS_NO_CODE.findall(part.text, part.last_braces)
            yield from (part.text[: part.last_braces], _HOLLOW, *body, "}")
        else:
            yield part.text


def prune(text: str, role_of: Callable[[str], Role], hollow: Hollow) -> str:
    """`role_of` is asked about the names of files. Every line keeps its number."""
    reach = Reach("\n" + text, role_of, hollow)
    return "".join(_pieces(reach.parts, reach))[1:]
