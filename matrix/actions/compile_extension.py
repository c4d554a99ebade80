"""compile_extension.py JOB.json: compiles a source, without Python if it does not need Python.

Most sources of a torch extension include Python.h, by way of torch/extension.h, and use nothing of
it. Here every header that leads to Python is replaced by its #include lines alone, and every macro
that those headers may define, in any of the package's Pythons, is poisoned. If the source compiles
so, it has used no declaration of Python's and has not even asked about a macro, and its object
serves every Python. Otherwise it is compiled with the oldest Python's headers.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from headers import Texts, includes, places, possible_macros, preprocess

_PYTHON_NAME = re.compile(rb"\b(?:_?Py[A-Z_]\w*|_(?:type)?object\b)")
_PYBIND11_NAME = re.compile(rb"\b(?:pybind11|py)::")
_HAS_INCLUDE = re.compile(rb'__has_include(?:_next)?\s*\(\s*(?:[<"](.*?)[>"])?')
_DIRECTIVE = re.compile(rb"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)


@dataclass(frozen=True)
class Job:
    # Without Python's headers or an output. Its last word is the source.
    command: list[str]
    compiler: str
    # The include folders of torch and CUDA, which `command` has.
    libraries: list[str]
    # Those of the package's Pythons, oldest first.
    pythons: list[str]
    share: bool
    out: str
    # Gets `true` if the object serves every Python, and `false` if only the oldest.
    verdict: str

    def with_python(self) -> list[str]:
        return [*self.command[:-1], "-isystem", self.pythons[0], self.command[-1]]

    def is_a_librarys(self, name: str) -> bool:
        return name.startswith(tuple(f"{each}/" for each in (*self.libraries, self.pythons[0])))

    def is_the_compilers(self, name: str) -> bool:
        programs = self.compiler, self.command[0]
        return name.startswith(tuple(os.path.dirname(os.path.dirname(p)) + "/" for p in programs))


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


def _may_need_python(job: Job, texts: Texts, dropped: set[str]) -> bool:
    """The ways to depend on Python that would not stop a compiler that lacks it."""
    own = [name for name in texts if not job.is_a_librarys(name) and not job.is_the_compilers(name)]
    for name in filter(os.path.isfile, own):
        for header in map(os.fsdecode, _HAS_INCLUDE.findall(Path(name).read_bytes())):
            # An empty name was a macro's, and gives the folder.
            if any(os.path.exists(f"{folder}/{header}") for folder in job.pythons):
                return True
    if not dropped:
        return False
    if job.command[-1].endswith(".c"):
        return True  # Python.h turns on glibc's extensions, and C lets a function go undeclared.
    # A template can ask whether a type is complete, or a function declared.
    code = b"\n".join(texts[name] for name in own)
    pythons = b"\n".join(texts[name] for name in dropped if name.startswith(f"{job.pythons[0]}/"))
    shared_names = set(_PYTHON_NAME.findall(code)).intersection(_PYTHON_NAME.findall(pythons))
    return bool(shared_names or _PYBIND11_NAME.search(code))


def _macros_to_poison(job: Job, texts: Texts, dropped: set[str]) -> set[str]:
    names, kept = set(), texts.keys() - dropped
    for python in job.pythons:
        files = (name.replace(f"{job.pythons[0]}/", f"{python}/") for name in dropped)
        names |= possible_macros(files, [*job.libraries, python], skip=kept)
    # Python sets or fills in some of the C library's macros, which that library must go on using.
    for name in filter(job.is_the_compilers, texts):
        directives = b"\n".join(_DIRECTIVE.findall(Path(name).read_bytes()))
        names.difference_update(re.findall(r"\w+", directives.decode("latin-1")))
    return names


def _write_stubs(texts: Texts, dropped: set[str], folder: str) -> None:
    for name in dropped:
        (stub := Path(f"{folder}/{name}")).parent.mkdir(parents=True, exist_ok=True)
        # The name keeps #pragma once from taking two stubs for one file.
        lines = [f"// {name}", "#pragma once", *(f"#include {n}" for n in includes(texts[name]))]
        stub.write_bytes(os.fsencode("\n".join(lines) + "\n"))


def _compile_without_python(job: Job, stubs: Path) -> bool:
    if not (texts := preprocess(job.with_python())):
        return False
    dropped = _leading_to_python(job, texts)
    if _may_need_python(job, texts, dropped):
        return False
    poisoned = _macros_to_poison(job, texts, dropped)
    # Poison does not reach into a -D, which comes first.
    if not poisoned.isdisjoint(re.findall(r"\w+", " ".join(job.command).replace("-D", " "))):
        return False
    _write_stubs(texts, dropped, str(stubs))
    stubs.mkdir(exist_ok=True)
    poison = stubs / "poison.h"
    poison.write_text("".join(f"#pragma GCC poison {name}\n" for name in sorted(poisoned)))

    program, *options, source = job.command
    first = [word for folder in job.libraries for word in ("-isystem", f"{stubs}/{folder}")]
    command = [program, "-include", str(poison), *first, *options]
    command += ["-isystem", f"{stubs}/{job.pythons[0]}", source, "-o", job.out]
    result = subprocess.run(command, capture_output=True)
    if result.returncode == 0:
        sys.stderr.buffer.write(result.stdout + result.stderr)
    return result.returncode == 0


def main(job_file: str) -> None:
    job = Job(**json.loads(Path(job_file).read_bytes()))
    stubs = Path(f"{job.out}.stubs")
    try:
        is_shared = job.share and _compile_without_python(job, stubs)
    finally:
        shutil.rmtree(stubs, ignore_errors=True)
    Path(job.verdict).write_text(json.dumps(is_shared))
    if not is_shared:
        sys.exit(subprocess.call([*job.with_python(), "-o", job.out]))


if __name__ == "__main__":
    main(sys.argv[1])
