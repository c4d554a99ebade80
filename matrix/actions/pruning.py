"""Takes out of preprocessed C++ the declarations of a library that the rest cannot reach.

torch's headers are most of what a compiler reads, and an extension uses little of them. C++ finds a
function, a class or an alias only by its name, so one whose name occurs nowhere in what stays takes
no part in any lookup. An operator needs no name, and stays unless its namespace is never named.
Whatever may do something without being used stays too, such as a variable.
"""

import re
from collections import defaultdict
from functools import cache

from declarations import Declaration, code_of, declarations

_NAME = re.compile(r"[A-Za-z_]\w*")
_MEMBER_ACCESS = re.compile(r"(?:(?<!\.)\.|(?<!-)->)[A-Za-z_]\w*\b(?!\s*::)")
# The compiler looks these up by itself.
_IMPLICIT = "begin end get"

# These match outlines, in which @ stands for () and ` for <>.
_TEMPLATE = r"\s*(?:template\s*`\s*)*"
_FUNCTION = _TEMPLATE + r"[^@={;~]*?\b(\w+)\s*`?\s*@[^@={;]*"
_CLASS = re.compile(
    _TEMPLATE + r"(?:class|struct|enum\s+class)\s+([\w:]+)\s*`?\s*(?:final\s*)?(?::[^{;=]*)?[{;]$"
)
_PROTOTYPE = re.compile(_FUNCTION + r"(?:=\s*delete\s*)?;$")
_OTHERS = [
    re.compile(_FUNCTION + r"\{$"),
    re.compile(_TEMPLATE + r"using\s+(\w+)\s*="),
    re.compile(r"\s*using\s+[\w:]*::(\w+)\s*;$"),
    re.compile(_TEMPLATE + r"[^@={;,]*\bconstexpr\b[^@={;,]*?\b(\w+)\s*(?:@\s*;$|[=\[{][^,]*$)"),
    re.compile(r"\s*extern\s[^@={,]*?(\w+)\s*;$"),
]
# `static Registrar name(argument);` looks like a prototype. A header's variable needs such a word.
_MAY_BE_A_VARIABLE = re.compile(r"\b(static|inline|constexpr|const\b[^&*]*@)")
_ACTS_UNUSED = re.compile(
    r"\b(static\s+inline|inline\s+static)\b(?!\s+constexpr)[^(;]*[={;]"
    r"|__attribute__\s*\(\(\s*_*(used|constructor|destructor)|gnu::(used|constructor|destructor)"
    r"|\n#pragma (?!GCC diagnostic|nv_|diag_|hd_warning|unroll|omp)"
)
_NEEDS_NO_CODE = re.compile(r"\n# \d.*|\n#pragma (?:GCC diagnostic|nv_diag|diag_).*|\n")


def _own_name(part: Declaration) -> str | None:
    head = part.head
    match = _CLASS.match(head) or next(filter(None, (p.match(head) for p in _OTHERS)), None)
    if not match and (match := _PROTOTYPE.match(head)) and _MAY_BE_A_VARIABLE.search(head):
        has_parameters = re.search(rf"\b{match[1]}\s*\(\s*(const\s|\))", part.text)
        match = match if has_parameters else None
    return match[1].rpartition(":")[2] if match else None


@cache
def _names_to_reach(part: Declaration) -> set[str]:
    """It stays if all of these occur."""
    is_class = part.head.endswith("{") and _CLASS.match(part.head)
    has_variable = is_class and code_of(part.text.rpartition("}")[2]).strip() != ";"
    if has_variable or "" in part.scopes or _ACTS_UNUSED.search(part.text):
        return set()
    if re.search(r"\boperator\b", part.head):
        return set(part.scopes)
    name = _own_name(part)
    return {*part.scopes, name} if name else set()


@cache
def _names_in(text: str) -> frozenset[str]:
    return frozenset(_NAME.findall(_MEMBER_ACCESS.sub(" ", code_of(text))))


def prune(text: str, libraries: tuple[str, ...]) -> str:
    """`libraries` are how the names of their files start. Every line keeps its number."""
    parts = list(declarations("\n" + text))
    lacking: dict[int, int] = {}
    waiting = defaultdict(list)
    pending = [_IMPLICIT]
    for index, part in enumerate(parts):
        if not part.file.startswith(libraries):
            pending.append(part.text)
        elif part.is_whole and (names := _names_to_reach(part)):
            lacking[index] = len(names)
            for name in names:
                waiting[name].append(index)
        elif part.is_whole:
            # It can use its neighbours without naming their namespace.
            pending += [part.text, *part.scopes]
    while pending:
        for name in _names_in(pending.pop()):
            for index in waiting.pop(name, ()):
                lacking[index] -= 1
                if not lacking[index]:
                    pending.append(parts[index].text)
    return "".join(
        "".join(_NEEDS_NO_CODE.findall(part.text)) if lacking.get(index) else part.text
        for index, part in enumerate(parts)
    )[1:]
