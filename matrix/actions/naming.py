"""What a declaration is called, and whether it does anything if that name is never used."""

import re
from functools import cache
from typing import NamedTuple

from declarations import Declaration

# These match outlines, in which @ stands for () and ` for <>.
_TEMPLATE = r" *(?:template *` *)*"
_QUALIFIED = r"(?P<name>(?:\w+ *`? *:: *)*\w+)"
_PREFIX = r"(?:[\w *&`|!]|::)*?"
_CLASS = re.compile(
    rf"{_TEMPLATE}(?:requires\b[^;{{]*? )?(?:friend +)?(?:class|struct|enum +class) +{_QUALIFIED}"
    r" *`? *(?:final *)?(?::[^{;=]*)?[{;]"
)
_FUNCTION = re.compile(
    rf"{_PREFIX}\b{_QUALIFIED} *`? *@(?:\b(?:const|volatile|noexcept|override|final|_)\b|[ &])*"
    r"(?:(?:->|requires\b|:)[^=]*)?(?:= *(?:delete|default) *)?[{;]"
)
_OPERATOR = re.compile(rf"{_PREFIX}(?:\b{_QUALIFIED} *`? *:: *)?(?:~|\boperator\b)")
_OTHERS = [
    re.compile(rf"{_TEMPLATE}(?:using|concept) +(?P<name>\w+) *=.*"),
    re.compile(r" *using +[\w:` ]*:: *(?P<name>\w+) *;"),
    re.compile(r" *(?:typedef|extern(?! +template)) [\w *&`:]*?\b(?P<name>\w+) *;"),
    re.compile(rf" *extern +template +(?:class|struct) +{_QUALIFIED} *` *;"),
    re.compile(rf"{_PREFIX}\bconstexpr\b{_PREFIX}\b{_QUALIFIED} *`? *(?:[=\[{{][^,]*|;)"),
    re.compile(rf" *template *`{_PREFIX}\b{_QUALIFIED} *(?:[=\[{{][^,]*|;)"),
]
_INSTANTIATES = re.compile(r" *template +[^` ]")
_IS_VIRTUAL = re.compile(r"\b(?:virtual|override|final)\b")
# `static Registrar name(argument);` looks like a prototype. A header's variable needs such a word.
_MAY_BE_A_VARIABLE = re.compile(r"\b(static\b|inline\b|const\b[^&*]*@)")

# These match code.
_HAS_PARAMETER_TYPES = re.compile(r"^[^(]*\(\s*(?:const\s[^;]*)?\)\s*;")
_HAS_TEMPLATE_PARAMETERS = re.compile(r"\btemplate\s*<(?!\s*>)")
# Any other definition may be the only one that the other sources have.
_IS_IN_EACH_SOURCE = re.compile(r"\b(?:_*inline_*|static|constexpr|consteval)\b")
_HAS_A_VARIABLE = re.compile(r"\b(static\s+inline|inline\s+static)\b(?!\s+constexpr)[^(;]*[={;]")
_IS_ALWAYS_EMITTED = re.compile(r"(?:\(\(|gnu::|,)\s*_*(used|constructor|destructor)_*\s*[),\](]")
# Such a function may be declared outside too, and is then found without its class.
_DEFINES_A_FRIEND = re.compile(r"\bfriend\b(?![^;{]*\boperator\b)[^;{]*\{")
_BODY_IS_NEEDED = re.compile(r"\b(?:constexpr|consteval|auto|device|global)\b")
_PRAGMA_FOR_CODE = re.compile(r"\n#pragma (?!GCC diagnostic|nv_diag|diag_|unroll|omp)")


class Name(NamedTuple):
    # "class", "function" or "other".
    kind: str
    # With the classes that it is qualified by. That of an operator or a destructor has only those.
    path: tuple[str, ...]


def _path(match: re.Match[str]) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", match["name"] or ""))


@cache
def _name_in(head: str) -> Name | None:
    if match := _CLASS.fullmatch(head):
        return Name("other" if "enum" in head.split() else "class", _path(match))
    if "@" in head:
        may_be_an_operator = "operator" in head or "~" in head
        if match := (may_be_an_operator and _OPERATOR.match(head)) or _FUNCTION.fullmatch(head):
            return Name("function", _path(match))
    if match := next(filter(None, (pattern.fullmatch(head) for pattern in _OTHERS)), None):
        return Name("other", _path(match))
    return None


def name_of(part: Declaration) -> Name | None:
    """None if it is not understood, or declares more than one thing."""
    name = _name_in(part.head) if part.is_whole else None
    if not name or part.head.endswith(";"):
        return name
    if name.kind == "function":
        return name if part.code.endswith("}") else None
    is_alone = part.body == part.last_braces and part.code[:-1].rstrip().endswith("}")
    return name if is_alone else None


def is_a_template(part: Declaration) -> bool:
    has_the_word = "template" in part.head
    return has_the_word and bool(_HAS_TEMPLATE_PARAMETERS.search(part.code, 0, part.body))


def _is_always_emitted(part: Declaration) -> bool:
    # The searches for plain words only save time.
    if "#pragma" in part.text and _PRAGMA_FOR_CODE.search(part.text):
        return True
    has_a_friend = "friend" in part.code and _DEFINES_A_FRIEND.search(part.code, part.body)
    if has_a_friend and not is_a_template(part):
        return True
    may_have_a_mark = "used" in part.code or "structor" in part.code
    return may_have_a_mark and bool(_IS_ALWAYS_EMITTED.search(part.code))


def _acts_unnamed(part: Declaration, name: Name) -> bool:
    if name.kind == "class":
        has_a_variable = "inline" in part.code and _HAS_A_VARIABLE.search(part.code)
        return bool(has_a_variable) and not is_a_template(part)
    if name.kind != "function" or is_a_template(part):
        return False
    if part.head.endswith("{"):
        return not _IS_IN_EACH_SOURCE.search(part.code, 0, part.body)
    if _INSTANTIATES.match(part.head):
        return True
    may_be_a_variable = name.path and _MAY_BE_A_VARIABLE.search(part.head)
    return bool(may_be_a_variable) and not _HAS_PARAMETER_TYPES.search(part.code)


@cache
def own_names(part: Declaration) -> tuple[str, ...] | None:
    """Those by which it is found at namespace scope. None if it has an effect without them."""
    name = name_of(part)
    if not name or _is_always_emitted(part) or _acts_unnamed(part, name):
        return None
    return *name.path[:1], *(f".{member}" for member in name.path[1:])


@cache
def names_of_a_member(part: Declaration) -> tuple[str, ...]:
    """None for one that shapes its class: a field, a virtual function or an operator, for example.

    A function that overrides without saying so has a name that its base class has used.
    """
    name = name_of(part)
    if not name or len(name.path) != 1 or _is_always_emitted(part):
        return ()
    takes_from_a_base = part.head.startswith("using") and "=" not in part.head
    if takes_from_a_base or (name.kind == "function" and _IS_VIRTUAL.search(part.head)):
        return ()
    return (f".{name.path[0]}",)


@cache
def has_a_plain_body(part: Declaration) -> bool:
    """One that no type, constant or device code can depend on."""
    name = name_of(part)
    if not name or name.kind != "function" or not part.head.endswith("{"):
        return False
    return not (_is_always_emitted(part) or _BODY_IS_NEEDED.search(part.code, 0, part.body))
