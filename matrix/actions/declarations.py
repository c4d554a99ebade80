"""Cuts preprocessed C++ into its declarations at namespace scope."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

_LITERAL = (
    r'R"(?P<fence>[^ ()\\\n"]{0,16})\((?s:.*?)\)(?P=fence)"'
    r'|"(?:[^"\\\n]|\\.)*"'
    r"|'(?:[^'\\\n]|\\[^\n][^'\n]*)'"
)
_STRUCTURE = re.compile(rf"\n#.*|[{{}}();]|{_LITERAL}")
_NOT_CODE = re.compile(rf"\n#.*|{_LITERAL}")
_MARKER = re.compile(r'\n# \d+ "(.*)"')
_GOES_ON = re.compile(r"(?:\n#.*(?=\n)|\s)*(?:[^\w\s}\[:#]|catch\b)")
_ATTRIBUTE = re.compile(
    r"\[\[.*?\]\]|\b(?:__attribute__|alignas)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\b__extension__\b",
    re.DOTALL,
)
_SCOPE = re.compile(r"\s*(?:(inline\s+)?namespace\b([\w\s:]*)|extern\s*)")
_TYPE = re.compile(r"\b(?:class|struct|union|enum|typedef)\b")
_GROUP = re.compile(r"\([^()]*\)|<[^<>()]*>")


@dataclass(frozen=True)
class Declaration:
    # With the space and the directives before it.
    text: str
    # Where it ends.
    file: str
    # The namespaces around it that a lookup has to pass through. One without a name is "".
    scopes: tuple[str, ...]
    # The outline of what comes before its body, with the { or ; that ends that.
    head: str
    # False for the opening or the end of a namespace.
    is_whole: bool = True


def code_of(text: str) -> str:
    """Without directives and literals."""
    return _NOT_CODE.sub(" ", text)


@cache
def outline(head: str) -> str:
    """Without attributes. () and <> are emptied, and become @ and `."""
    head, count = _ATTRIBUTE.sub(" ", code_of(head)), 1
    while count:
        head, count = _GROUP.subn(lambda group: " @ " if group[0][0] == "(" else " ` ", head)
    return head


def _names_of(scope: re.Match[str]) -> tuple[str, ...]:
    if scope[2] is None or "inline" in scope[0].split():
        return ()
    return tuple(re.findall(r"\w+", scope[2])) or ("",)


def declarations(text: str) -> Iterator[Declaration]:
    """Their texts add up to `text`, which starts with a line break."""
    start = depth = 0
    file, head, ends_at_brace = "", "", False
    scopes: list[tuple[str, ...]] = [()]
    for token in _STRUCTURE.finditer(text):
        sign, is_end, is_whole = token[0], False, True
        if sign == "(":
            depth += 1
        elif sign == ")":
            depth -= 1
        elif sign == ";":
            is_end = not depth
        elif sign == "{":
            if not depth and not head:
                head = outline(text[start : token.start()])
                if scope := _SCOPE.fullmatch(head):
                    scopes.append(scopes[-1] + _names_of(scope))
                    is_end, is_whole, depth = True, False, -1
                head += "{"
                ends_at_brace = "@" in head and not _TYPE.search(head)
            depth += 1
        elif sign == "}":
            if depth:
                depth -= 1
                is_end = bool(not depth and ends_at_brace and not _GOES_ON.match(text, token.end()))
            else:
                scopes = scopes[:-1] or scopes
                is_end, is_whole = True, False
        elif marker := _MARKER.match(sign):
            file = marker[1]
        if is_end:
            own = text[start : token.end()]
            yield Declaration(own, file, scopes[-1], head or outline(own), is_whole)
            start, head = token.end(), ""
    yield Declaration(text[start:], file, (), "", is_whole=False)
