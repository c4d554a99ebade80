"""Cuts preprocessed C++ into its declarations at namespace scope, and a class into its members."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"\n#.*"
    r'|"(?<=R")([^ ()\\\n"]{0,16})\((?s:.*?)\)\1"'
    r'|"(?:[^"\\\n]|\\.)*"'
    r"|'(?:[^'\\\n]|\\[^\n][^'\n]*)'"
)
# GCC's line markers. Flag 1 enters a file, and flag 2 returns from one.
_CHANGE_OF_FILE = re.compile(r'\n# \d+ "(.*)" [12]\b')


def _balanced(depth: int) -> str:
    return rf"(?:[^(){{}}]++|[({{]{_balanced(depth - 1)}[)}}])*+" if depth else "[^(){}]*+"


_INSIDE = _balanced(60)
_UP_TO_A_SIGN = re.compile(rf"(?:[^(){{}};]++|\({_INSIDE}\))*+")
_BRACES = re.compile(rf"\{{{_INSIDE}\}}")
_ACCESS = re.compile(r"\s*(?:public|protected|private)\s*:")
_GOES_ON = re.compile(r"\s*(?:[^\w\s}\[:~]|catch\b)")
_ATTRIBUTE = re.compile(
    rf"\[\[.*?\]\]|\b(?:__attribute__|alignas) ?\({_INSIDE}\)|\b__extension__\b"
)
_OPERATOR = re.compile(r"\boperator ?(?:\( ?\)|[^\w\s(]+)")
_GROUP = re.compile(r"\([^()]*\)|<[^<>()]*>")
_NO_PARAMETERS = re.compile(
    r"\b(?:decltype|noexcept|explicit|throw|sizeof|__asm__|_*typeof_*) *[@$]"
)
_SCOPE = re.compile(r"\s*(?:(inline\s+)?namespace\b([\w\s:]*)|extern\s*)\{")
_TYPE = re.compile(r"\b(?:class|struct|union|enum|typedef)\b")
_REQUIREMENTS_FOLLOW = re.compile(r"\brequires\b(?:.*[&|])? *requires *@? *$")


@dataclass(eq=False, slots=True)
class Declaration:
    """Texts that have a header in common share these."""

    # With the space and the directives before it.
    text: str
    # The same, from code_of().
    code: str
    # The outline of what comes before its body, with the { or ; that ends that.
    head: str = ""
    # Where that { or ; is, and where its last pair of braces opens.
    body: int = 0
    last_braces: int = 0
    # False for the opening or the end of a namespace, an access label, or what could not be cut.
    is_whole: bool = False


class Placed(NamedTuple):
    part: Declaration
    # The file that it is in. Near an #include inside a declaration, there are several.
    files: tuple[str, ...]
    # The namespaces around it that a lookup has to pass through. One without a name is "".
    scopes: tuple[str, ...]


def code_of(text: str) -> str:
    """With spaces for its directives and literals."""
    return _NOT_CODE.sub(lambda match: " " * len(match[0]), text)


def _sign_for(group: re.Match[str]) -> str:
    if group[0][0] == "<":
        return " ` "
    return " $ " if group[0][1:].lstrip()[0] in "*&" else " @ "


@cache
def outline(code: str) -> str:
    """Without attributes or an operator's sign. <> becomes `, (*...) $, and other () @."""
    code, count = " ".join(code.split()), 1
    code = _ATTRIBUTE.sub(" ", code)
    if "operator" in code:
        code = _OPERATOR.sub("operator ", code)
    while count:
        code, count = _GROUP.subn(_sign_for, code)
    return _NO_PARAMETERS.sub("_", code)


def _names_of(scope: re.Match[str], inline: set[str]) -> tuple[str, ...]:
    """Adds to `inline`, since such a namespace may be opened again without the word."""
    if scope[2] is None:
        return ()
    names = re.findall(r"\w+", scope[2]) or [""]
    inline.update(re.findall(r"\binline +(?:namespace +)?(\w+)", scope[0]))
    return tuple(name for name in names if name not in inline)


def _next_sign(code: str, position: int) -> int:
    match = _UP_TO_A_SIGN.match(code, position)
    return match.end() if match else position


def after_braces(code: str, position: int) -> int:
    """Past the end of `code` if they do not close."""
    braces = _BRACES.match(code, position)
    return braces.end() if braces else len(code) + 1


def is_a_functions(head: str) -> bool:
    """Whether a declaration with this head ends with its body, and needs no semicolon."""
    return "@" in head and not _TYPE.search(head)


def _next_declaration(text: str, code: str, start: int) -> Declaration | None:
    sign = _next_sign(code, start)
    head = outline(code[start:sign])
    while "requires" in head and code.startswith("{", sign) and _REQUIREMENTS_FOLLOW.search(head):
        sign = _next_sign(code, end := after_braces(code, sign))
        head += " _ " + outline(code[end:sign])
    body = last = sign
    if (head := head + code[sign : sign + 1]) == "}" or _SCOPE.fullmatch(head):
        return Declaration(text[start : sign + 1], code[start : sign + 1], head)
    while code.startswith("{", sign):
        last, end = sign, after_braces(code, sign)
        if end <= len(code) and is_a_functions(head) and not _GOES_ON.match(code, end):
            break
        sign = _next_sign(code, end) if end <= len(code) else end
    else:
        if not code.startswith(";", sign):
            return None
        end = sign + 1
    return Declaration(text[start:end], code[start:end], head, body - start, last - start, True)


@cache
def members(of: Declaration) -> list[Declaration]:
    """Their texts add up to that of the class. The first is its head, and the last its end."""
    text, code, start = of.text, of.code, of.body + 1
    parts = [Declaration(text[:start], code[:start])]
    while True:
        if label := _ACCESS.match(code, start):
            parts.append(Declaration(text[start : label.end()], label[0]))
        elif (part := _next_declaration(text, code, start)) and part.is_whole:
            parts.append(part)
        else:
            return [*parts, Declaration(text[start:], code[start:])]
        start += len(parts[-1].text)


@cache
def _cut(text: str) -> list[Declaration]:
    code, start, parts = code_of(text), 0, []
    while part := _next_declaration(text, code, start):
        parts.append(part)
        start += len(part.text)
    return [*parts, Declaration(text[start:], code[start:])]


def _by_file(text: str) -> Iterator[tuple[tuple[str, ...], list[Declaration]]]:
    changes = list(_CHANGE_OF_FILE.finditer(text))
    starts = [0, *(change.start() for change in changes), len(text)]
    names = ["", *(change[1] for change in changes)]
    first, count = 0, 1
    while first < len(names):
        last = min(first + count, len(names))
        parts = _cut(text[starts[first] : starts[last]])
        if parts[-1].code.strip() and last < len(names):
            count += 1 + count // 4
        else:
            yield tuple(names[first:last]), parts
            first, count = last, 1


def declarations(text: str) -> Iterator[Placed]:
    """Their texts add up to `text`, which starts with a line break."""
    scopes: list[tuple[str, ...]] = [()]
    inline = {"inline"}
    for files, parts in _by_file(text):
        for part in parts:
            if part.head == "}":
                scopes = scopes[:-1] or scopes
            elif not part.is_whole and (scope := _SCOPE.fullmatch(part.head)):
                scopes.append(scopes[-1] + _names_of(scope, inline))
            yield Placed(part, files, scopes[-1])
