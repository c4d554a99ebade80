"""Finds out how much of a source needs Python, by taking Python away.

Most sources of a torch extension include Python.h, by way of torch/extension.h, and use nothing of
it. Here every header that leads to Python is replaced by its #include lines alone, and every macro
that those headers may define, in any of the package's Pythons, is poisoned. If the source can be
preprocessed so, it has not even asked about a macro. If it then compiles, it has used no
declaration either.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from compile_job import Job
from declarations import declarations
from headers import Texts, includes, places, possible_macros, preprocess

_PYTHON_NAME = re.compile(r"\b(?:_?Py[A-Z_]\w*|_(?:type)?object\b|THP[A-Z]\w*)")
_BINDING = re.compile(r"\b(?:pybind11\b|(?:py|python)\s*::|PYBIND11_MODULE\b)")
_CUSTOMARY = re.compile(r"\s*(namespace py\s*=\s*pybind11|using namespace py(bind11)?::literals);")
_STRUCT = re.compile(r"\bstruct\s+(_[a-z]\w*)")
_ASKS_FOR_PYBIND11 = re.compile(rb"(def|defined)[\s(]+PYBIND11_MODULE\b")
_MAY_REACH_THE_GPU = re.compile(r"<<<|\(\((?:global|device)\)\)|\A[^{]*\b(?:constexpr|consteval)\b")
_PLAIN_FUNCTION = re.compile(r"(?!.*\b(?:template|auto|class|struct)\b)[^={]*@[^={]*\{", re.DOTALL)
_HAS_INCLUDE = re.compile(rb'__has_include(?:_next)?\s*\(\s*(?:[<"](.*?)[>"])?')
_DIRECTIVE = re.compile(rb"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)


def _leading_to_python(job: Job, texts: Texts) -> set[str]:
    """The headers of Python and pybind11, and those of other libraries that include one."""
    headers = [name for name in texts if job.is_a_librarys(name)]
    included_by = defaultdict(list)
    for name in headers:
        for spelling in includes(texts[name]):
            for place in places(spelling, name, [*job.libraries, job.pythons[0]]):
                included_by[place].append(name)
    starts = (f"{job.pythons[0]}/", *(f"{folder}/pybind11/" for folder in job.libraries))
    pending, found = [name for name in headers if name.startswith(starts)], set()
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += included_by[name]
    return found


def _asks_for_a_header(job: Job, texts: Texts) -> bool:
    for name in filter(os.path.isfile, filter(job.is_own, texts)):
        if _ASKS_FOR_PYBIND11.search(text := Path(name).read_bytes()):
            return True
        for header in map(os.fsdecode, _HAS_INCLUDE.findall(text)):
            # An empty name was a macro's, and gives the folder.
            if any(os.path.exists(f"{folder}/{header}") for folder in job.pythons):
                return True
    return False


def _macros_to_poison(job: Job, texts: Texts, dropped: set[str]) -> set[str]:
    names, kept = set(), texts.keys() - dropped
    for python in job.pythons:
        files = (name.replace(f"{job.pythons[0]}/", f"{python}/") for name in dropped)
        names |= possible_macros(files, [*job.libraries, python], skip=kept)
    # Python sets or fills in some of the C library's macros, which that library must go on using.
    for name in filter(job.is_the_compilers, texts):
        directives = b"\n".join(_DIRECTIVE.findall(Path(name).read_bytes()))
        names.difference_update(re.findall(r"\w+", directives.decode("latin-1")))
    # Left unexpanded, it reads as the head of a function.
    return names - {"PYBIND11_MODULE"}


def _write_stubs(texts: Texts, dropped: set[str], folder: str) -> None:
    for name in dropped:
        (stub := Path(f"{folder}/{name}")).parent.mkdir(parents=True, exist_ok=True)
        # The name keeps #pragma once from taking two stubs for one file.
        lines = [f"// {name}", "#pragma once", *(f"#include {n}" for n in includes(texts[name]))]
        stub.write_bytes(os.fsencode("\n".join(lines) + "\n"))


class WithoutPython:
    def __init__(self, job: Job, stubs: Path) -> None:
        self._job = job
        # None if the source depends on Python in a way that would not stop a compiler.
        self.command: list[str] | None = None
        self._names: set[str] = set()
        self._includes_python = False
        if (texts := preprocess(job.with_python(job.pythons[0]))) and not _asks_for_a_header(
            job, texts
        ):
            self._take_python_away(texts, stubs)

    def _take_python_away(self, texts: Texts, stubs: Path) -> None:
        job = self._job
        dropped = _leading_to_python(job, texts)
        if dropped and job.source.endswith(".c"):
            return  # Python.h turns on glibc's extensions, and C lets a function go undeclared.
        poisoned = _macros_to_poison(job, texts, dropped)
        # Poison does not reach into a -D, which comes first.
        if not poisoned.isdisjoint(re.findall(r"\w+", " ".join(job.command).replace("-D", " "))):
            return
        _write_stubs(texts, dropped, str(stubs))
        stubs.mkdir(parents=True, exist_ok=True)
        poison = stubs / "poison.h"
        poison.write_text("".join(f"#pragma GCC poison {name}\n" for name in sorted(poisoned)))
        self._includes_python = bool(dropped)
        for name in dropped:
            text = texts[name].decode("latin-1")
            self._names.update(_PYTHON_NAME.findall(text), _STRUCT.findall(text))
        program, *options, source = job.command
        first = [word for folder in job.libraries for word in ("-isystem", f"{stubs}/{folder}")]
        self.command = [program, "-include", str(poison), *first, *options]
        self.command += ["-isystem", f"{stubs}/{job.pythons[0]}", source]

    def _names_python(self, code: str) -> bool:
        return bool(self._names.intersection(re.findall(r"\w+", code)) or _BINDING.search(code))

    def needed_by(self, preprocessed: Iterable[str]) -> str:
        """By "nothing", by the "host" alone, or by "all" of the source.

        A name counts even if it would compile, since a template can ask whether a type is complete.
        """
        found = "nothing"
        for text in preprocessed if self._includes_python else ():
            for part, _, _ in declarations("\n" + self._job.own_text(text)):
                if self._names_python(code := part.code):
                    is_plain = _PLAIN_FUNCTION.fullmatch(part.head) or _CUSTOMARY.fullmatch(code)
                    if not is_plain or _MAY_REACH_THE_GPU.search(code):
                        return "all"
                    found = "host"
        return found
