"""link_extension.py JOB.json: links a module for one Python.

Its objects were compiled for the package's oldest Python. Those that use Python are compiled again.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# A function or variable of Python's, or any symbol whose type has PyObject or pybind11 in it.
_PYTHON_SYMBOL = re.compile(r"^_?Py[A-Z_]|\d_(type)?object|8pybind11")
_PYTHON_VERSION = re.compile(rb"\bPY_(VERSION|M[A-Z]+_VERSION)")

# GCC 13's <iostream> asks for this symbol only to keep older libraries out. Taking it from the
# static library would bring a second std::cout.
_IOSTREAM_MARKER = """.section .note.GNU-stack,"",%progbits
.section .rodata
.globl _ZSt21ios_base_library_initv
.hidden _ZSt21ios_base_library_initv
_ZSt21ios_base_library_initv: .byte 0
"""


def _run(*command: str, stdin: str = "") -> str:
    result = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(result.stdout)
    return result.stdout


def _symbols(compiler: str, file: str) -> list[tuple[str, str]]:
    """Each one's name, and nm's letter for its kind."""
    lines = _run(compiler.removesuffix("g++") + "nm", "--portability", file).splitlines()
    return [(name, kind) for name, kind, *_ in map(str.split, lines)]


def _uses_python(compiler: str, file: str, wanted: set[str], scratch: str) -> bool:
    """`wanted` is what the module's objects take from each other.

    Including pybind11 leaves code in an object even if nothing calls it. So this links the object
    alone, and looks only at what can be reached from outside it.
    """
    symbols = _symbols(compiler, file)
    roots = [n for n, kind in symbols if kind in "BDRT" or (kind in "VWu" and n in wanted)]
    Path(script := f"{scratch}/script").write_text("{ local: *; };")
    Path(kept := f"{scratch}/kept").write_text("".join(f"-u {name}\n" for name in roots))
    options = "-shared", "-nodefaultlibs", f"-Wl,--gc-sections,--version-script={script},@{kept}"
    _run(compiler, "-no-canonical-prefixes", *options, file, "-lgcc", "-o", f"{scratch}/alone")
    return any(_PYTHON_SYMBOL.search(name) for name, _ in _symbols(compiler, f"{scratch}/alone"))


def _asks_its_version(depfile: str, source_root: str) -> bool:
    """What an #if decides leaves no trace among the symbols."""
    read = shlex.split(Path(depfile).read_text().replace("\\\n", " ").replace("'", r"\'"))
    own = (Path(name) for name in read if name.startswith(source_root))
    return any(_PYTHON_VERSION.search(path.read_bytes()) for path in own)


def _objects(job: dict[str, Any], scratch: str) -> list[str]:
    """This Python's own come first, so that the linker takes their copies of inline functions."""
    compiler, own, shared = job["compiler"], [], []
    symbols = (symbol for entry in job["objects"] for symbol in _symbols(compiler, entry["file"]))
    wanted = {name for name, kind in symbols if kind == "U"}
    for index, entry in enumerate(job["objects"]):
        if job["share_objects"] and not (
            _uses_python(compiler, entry["file"], wanted, scratch)
            or _asks_its_version(entry["depfile"], job["source_root"])
        ):
            shared.append(entry["file"])
        elif entry["compile_again"]:
            own.append(f"{job['out']}.{index}.o")
            _run(*entry["compile_again"], "-o", own[-1])
        else:
            own.append(entry["file"])
    return own + shared


def main(job_file: str) -> None:
    job = json.loads(Path(job_file).read_bytes())
    compiler = [job["compiler"], "-no-canonical-prefixes"]
    with tempfile.TemporaryDirectory() as scratch:
        inputs = [*_objects(job, scratch), f"{scratch}/marker.o"]
        _run(*compiler, "-c", "-xassembler", "-", "-o", inputs[-1], stdin=_IOSTREAM_MARKER)
        # Empty libraries do as well as the real ones, since only their names are recorded.
        for name in job["needed"]:
            options = "-shared", "-nostdlib", f"-Wl,-soname,{name}"
            _run(*compiler, *options, "-xassembler", "-", "-o", f"{scratch}/{name}")
            inputs.append(f"{scratch}/{name}")
        # What nothing reaches must go, since it may name what this Python lacks.
        _run(
            *compiler,
            "-shared",
            "-Wl,--gc-sections,--no-as-needed",
            *inputs,
            *job["flags"],
            "-o",
            job["out"],
        )


if __name__ == "__main__":
    main(sys.argv[1])
