"""Tells a maintainer what failed, for which cell, and how to repeat it."""

import re

MARK = "wheelmatrix: cannot build "
_MOST_LINES = 80
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
# From the most telling kind to the least. Build tools repeat a failure in words of their own.
_ERRORS = [
    re.compile(pattern)
    for pattern in (
        r"[:)] ?(fatal |catastrophic |internal compiler )?error( #?[A-Z]*\d+(-D)?)?\s*:"
        r"|undefined reference to|multiple definition of|ld: cannot find|Killed signal"
        r"|^(nvcc|ptxas|nvlink|fatbinary) .*\b(fatal|error)\s*:"
        r"|^CMake Error|^\S+\.p[xy][dx]:\d+:\d+: ",
        r"^(?!.*(CalledProcessError|BackendUnavailable))[\w.]*(Error|Exception): ",
        r"^(Segmentation fault|Killed|Aborted)|: (command )?not found$"
        r"|^fatal: |^error: (?!subprocess-|metadata-)",
        r"^FAILED: ",
        r"(?i)\b(error|fatal)\b",
    )
]


def _lines(output: str) -> list[str]:
    return [line for line in _COLOUR.sub("", output).splitlines() if line.strip()]


def _find(lines: list[str]) -> int:
    found = (
        i for pattern in _ERRORS for i, line in enumerate(lines) if pattern.search(line.strip())
    )
    return next(found, len(lines) - 1)


def first_error(output: str) -> str:
    lines = _lines(output) or ["it said nothing"]
    index = _find(lines)
    # CMake gives the place on one line, and the reason on the next.
    has_more = lines[index].lstrip().startswith("CMake Error") and lines[index].endswith(":")
    error = " ".join(" ".join(lines[index : index + 1 + has_more]).split())
    return re.sub(r"[^\s\"']*/source/|^\S*/(?=ld: )", "", error)[:400]


def explain(output: str, description: str, command: str) -> str:
    """With the output around the first error, since Bazel shows nothing of a long one."""
    lines = [line[:1000] for line in _lines(output)]
    start = max(0, min(_find(lines) - _MOST_LINES // 4, len(lines) - _MOST_LINES))
    summary = [f"{MARK}{description}", f"  {first_error(output)}", f"  To repeat it: {command}"]
    return "\n".join([*lines[start : start + _MOST_LINES], "", *summary])
