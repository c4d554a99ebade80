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

# A function or variable of Python's, or any symbol whose type has PyObject or pybind11 in it.
_PYTHON_SYMBOL = re.compile(r" _?Py[A-Z_]|\d_(type)?object|8pybind11")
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


def _uses_python(compiler: str, file: str, depfile: str, source_root: str) -> bool:
    if _PYTHON_SYMBOL.search(_run(compiler.removesuffix("g++") + "nm", file)):
        return True
    # What an #if on the version decides leaves no trace among the symbols.
    read = shlex.split(Path(depfile).read_text().replace("\\\n", " ").replace("'", r"\'"))
    own = (Path(name) for name in read if name.startswith(source_root))
    return any(_PYTHON_VERSION.search(path.read_bytes()) for path in own)


def main(job_file: str) -> None:
    job = json.loads(Path(job_file).read_bytes())
    compiler, inputs = [job["compiler"], "-no-canonical-prefixes"], []
    for index, entry in enumerate(job["objects"]):
        file, again = entry["file"], entry["compile_again"]
        if again and (
            not job["share_objects"]
            or _uses_python(job["compiler"], file, entry["depfile"], job["source_root"])
        ):
            file = f"{job['out']}.{index}.o"
            _run(*again, "-o", file)
        inputs.append(file)

    with tempfile.TemporaryDirectory() as scratch:
        _run(
            *compiler, "-c", "-xassembler", "-", "-o", f"{scratch}/marker.o", stdin=_IOSTREAM_MARKER
        )
        inputs.append(f"{scratch}/marker.o")
        # Empty libraries do as well as the real ones, since only their names are recorded.
        for name in job["needed"]:
            options = "-shared", "-nostdlib", f"-Wl,-soname,{name}"
            _run(*compiler, *options, "-xassembler", "-", "-o", f"{scratch}/{name}")
            inputs.append(f"{scratch}/{name}")
        _run(*compiler, "-shared", "-Wl,--no-as-needed", *inputs, *job["flags"], "-o", job["out"])


if __name__ == "__main__":
    main(sys.argv[1])
