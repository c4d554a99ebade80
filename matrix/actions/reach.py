"""Which declarations of the libraries the rest of a text can reach by their names."""

import re
from collections import defaultdict
from collections.abc import Callable
from enum import Enum, IntEnum, auto
from functools import cache
from typing import NamedTuple

from declarations import Declaration, declarations, members
from naming import has_a_plain_body, is_a_template, name_of, names_of_a_member, own_names

_NAME = re.compile(r"[A-Za-z_]\w*")
_MEMBER_ACCESS = re.compile(r"(?:\.(?<!\.\.)|->(?<!-->))[A-Za-z_]\w*\b(?!\s*::)")
_INSTANTIATION = re.compile(r" *template +(?:class|struct) +(?:\w* *:: *)*(\w+)")
# The compiler looks these up by itself.
_IMPLICIT = """
    std __cxx11 begin end get tuple_size tuple_element value type initializer_list type_info
    nothrow_t align_val_t destroying_delete_t source_location __impl terminate
    strong_ordering weak_ordering partial_ordering less equal equivalent greater unordered
    coroutine_traits coroutine_handle from_address promise_type get_return_object
    get_return_object_on_allocation_failure initial_suspend final_suspend unhandled_exception
    return_void return_value yield_value await_transform await_ready await_suspend await_resume
"""


class Role(IntEnum):
    """Of a file."""

    KEPT = 0
    PRUNED = 1
    # Pruned, and its plain functions are for the host and launch no kernel.
    FOR_THE_HOST = 2
    # That too, and few sources run any of its functions.
    SELDOM_RUN = 3


class Hollow(Enum):
    """Which functions lose their bodies."""

    NONE = auto()
    # Those of the files that are seldom run.
    UNLIKELY = auto()
    # Those of the host that are not templates, of which a GPU's compiler makes nothing.
    FOR_THE_HOST = auto()


class _Entry(NamedTuple):
    part: Declaration
    role: Role
    # It stays if all of these occur. A member's has a dot before it.
    needs: tuple[str, ...]


@cache
def _names_in(code: str) -> frozenset[str]:
    """`x.size` finds members only, and `size` anything."""
    as_members = ["." + name for name in set(_NAME.findall(code))]
    return frozenset(as_members).union(_NAME.findall(_MEMBER_ACCESS.sub(" ", code)))


class Reach:
    def __init__(self, text: str, role_of: Callable[[str], Role], hollow: Hollow) -> None:
        placed = list(declarations(text))
        self.parts = [each.part for each in placed]
        self.kept: set[Declaration] = set()
        # The classes whose members were looked at, and the functions whose bodies were not.
        self.opened: set[Declaration] = set()
        self.hollow: set[Declaration] = set()
        self._to_hollow = hollow
        # All members of these are emitted, for other sources to use.
        heads = (part.head for part in self.parts if "template" in part.head)
        self._instantiated = {match[1] for match in map(_INSTANTIATION.match, heads) if match}
        self._reached: set[str] = set()
        self._waiting = defaultdict[str, list[_Entry]](list)
        self._pending = [_IMPLICIT]
        roles = {files: min(map(role_of, files)) for files in {each.files for each in placed}}
        for part, files, scopes in placed:
            if part.is_whole:
                self._add(part, roles[files], scopes)
            elif not part.head:
                self._pending.append(part.code)
        while self._pending:
            names = _names_in(self._pending.pop()) - self._reached
            self._reached |= names
            for name in names:
                for entry in self._waiting.pop(name, ()):
                    self._consider(entry)

    def _add(self, part: Declaration, role: Role, scopes: tuple[str, ...]) -> None:
        names = own_names(part) if role and "" not in scopes else None
        if names is None:
            # It can use its neighbours without naming their namespace.
            self._pending += scopes
        self._consider(_Entry(part, role, () if names is None else names + scopes))

    def _consider(self, entry: _Entry) -> None:
        for name in entry.needs:
            if name not in self._reached:
                self._waiting[name].append(entry)
                return
        self._keep(entry.part, entry.role)

    def _is_to_be_hollow(self, part: Declaration, role: Role) -> bool:
        if self._to_hollow == Hollow.FOR_THE_HOST:
            return role >= Role.FOR_THE_HOST and not is_a_template(part)
        return self._to_hollow == Hollow.UNLIKELY and role == Role.SELDOM_RUN

    def _keep(self, part: Declaration, role: Role) -> None:
        self.kept.add(part)
        name = name_of(part) if role and part.head.endswith("{") else None
        if name and name.kind == "class" and name.path[-1] not in self._instantiated:
            self.opened.add(part)
            if self._to_hollow == Hollow.FOR_THE_HOST and is_a_template(part):
                role = Role.PRUNED
            for member in members(part):
                self._consider(_Entry(member, role, names_of_a_member(member)))
        elif self._is_to_be_hollow(part, role) and has_a_plain_body(part):
            self.hollow.add(part)
            self._pending.append(part.code[: part.last_braces])
        else:
            self._pending.append(part.code)
