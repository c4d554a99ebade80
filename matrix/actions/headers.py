"""Which headers a compilation reads, and which macros they may define."""

import os
import re
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

# GCC's line markers. Flag 1 enters a file, and flag 2 returns from one.
_CHANGE_OF_FILE = re.compile(rb'\n# \d+ "(.*)" ([12])\b.*')
_MARKER = re.compile(rb'\n# \d+ ".*')
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*([<"].*?[>"])', re.MULTILINE)
_DEFINITION = re.compile(rb"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(\w+)", re.MULTILINE)

# From each file that was read to its text, with macros expanded and its #include lines kept.
Texts = dict[str, bytes]


def _preprocessor(command: list[str]) -> list[str] | None:
    """nvcc says how it would preprocess for the host."""
    if os.path.basename(command[0]) != "nvcc":
        return [*command, "-E"]
    steps = subprocess.run([*command, "--dryrun", "-o", "unused.o"], capture_output=True).stderr
    for step in os.fsdecode(steps).splitlines():
        if " -E " in step and " -D__CUDA_ARCH__=" not in step:
            words = shlex.split(step.removeprefix("#$ "))
            return words[:-2] if words[-2] == "-o" else None
    return None


def preprocess(command: list[str]) -> Texts | None:
    """For a command that ends with its source. None if that fails."""
    if not (preprocessor := _preprocessor(command)):
        return None
    result = subprocess.run(
        [*preprocessor, "-dI", "-ftrack-macro-expansion=0"], capture_output=True
    )
    if result.returncode:
        return None
    first, *rest = _CHANGE_OF_FILE.split(b"\n" + result.stdout)
    stack = [os.path.normpath(command[-1])]
    parts = defaultdict(list, {stack[0]: [first]})
    for name, flag, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if flag == b"1":
            stack.append(os.path.normpath(os.fsdecode(name)))
        elif len(stack) > 1:
            stack.pop()
        parts[stack[-1]].append(text)
    return {name: _MARKER.sub(b"", b"".join(texts)) for name, texts in parts.items()}


def includes(text: bytes) -> list[str]:
    """Each with its quotes or angle brackets."""
    return [os.fsdecode(name) for name in _INCLUDE.findall(text)]


def places(spelling: str, includer: str, folders: Sequence[str]) -> list[str]:
    """Where an #include may find its file."""
    beside = [os.path.dirname(includer)] if spelling.startswith('"') else []
    return [os.path.normpath(f"{folder}/{spelling[1:-1]}") for folder in (*beside, *folders)]


def possible_macros(files: Iterable[str], folders: Sequence[str], skip: Iterable[str]) -> set[str]:
    """What these files, and those that they include from `folders`, may define or undefine.

    Every branch of every #if counts.
    """
    pending, seen, names = list(files), set(skip), set[str]()
    while pending:
        if (name := pending.pop()) not in seen and os.path.isfile(name):
            seen.add(name)
            text = Path(name).read_bytes()
            names.update(map(os.fsdecode, _DEFINITION.findall(text)))
            pending += [place for each in includes(text) for place in places(each, name, folders)]
    return names
