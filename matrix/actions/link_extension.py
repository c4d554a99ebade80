"""link_extension.py JOB.json: links a module for one Python.

An object is taken over if compile_extension.py made it without Python. Any other is the oldest
Python's, and is compiled again.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# GCC 13's <iostream> asks for this symbol only to keep older libraries out. Taking it from the
# static library would bring a second std::cout.
_IOSTREAM_MARKER = """.section .note.GNU-stack,"",%progbits
.section .rodata
.globl _ZSt21ios_base_library_initv
.hidden _ZSt21ios_base_library_initv
_ZSt21ios_base_library_initv: .byte 0
"""
# Up to CUDA 12 each of NVIDIA's wheels has a folder, which but for these is named as its library.
_CUDA_12_FOLDERS = {"cublasLt": "cublas", "cudart": "cuda_runtime", "nvrtc": "cuda_nvrtc"}


def _run(*command: str, stdin: str = "") -> str:
    result = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(result.stdout)
    return result.stdout


def _objects(job: dict[str, Any]) -> Iterator[str]:
    """In the order of the sources, which is that of their static constructors."""
    for index, entry in enumerate(job["objects"]):
        command, is_shared = entry["compile_again"], json.loads(Path(entry["verdict"]).read_bytes())
        if is_shared or not command:
            yield entry["file"]
        else:
            _run(*command, "-o", own := f"{job['out']}.{index}.o")
            yield own


def _library_folders(needed: list[str]) -> Iterator[str]:
    """Where installed wheels have them. torch loads only some of NVIDIA's when it is imported."""
    if "libtorch.so" in needed:
        yield "torch/lib"
    parts = (name.removeprefix("lib").partition(".so.") for name in needed)
    # Of the others, torch's have no number, and the driver's is in no wheel.
    numbers = {library: int(number) for library, _, number in parts if number and library != "cuda"}
    for library in numbers:
        major = numbers["cudart"]
        folder = f"cu{major}" if major > 12 else _CUDA_12_FOLDERS.get(library, library)
        yield f"nvidia/{folder}/lib"


def _search_path_flags(module: str, needed: list[str]) -> list[str]:
    top = "$ORIGIN" + "/.." * module.count(".")
    return [f"-Wl,-rpath,{top}/{folder}" for folder in dict.fromkeys(_library_folders(needed))]


def main(job_file: str) -> None:
    job = json.loads(Path(job_file).read_bytes())
    compiler = [job["compiler"], "-no-canonical-prefixes"]
    with tempfile.TemporaryDirectory() as scratch:
        inputs = [*_objects(job), f"{scratch}/marker.o"]
        _run(*compiler, "-c", "-xassembler", "-", "-o", inputs[-1], stdin=_IOSTREAM_MARKER)
        # Empty libraries do as well as the real ones, since only their names are recorded.
        for name in job["needed"]:
            options = "-shared", "-nostdlib", f"-Wl,-soname,{name}"
            _run(*compiler, *options, "-xassembler", "-", "-o", f"{scratch}/{name}")
            inputs.append(f"{scratch}/{name}")
        _run(
            *compiler,
            "-shared",
            # Unlike a RUNPATH, an RPATH also serves what a library opens, as nvrtc its builtins.
            "-Wl,--gc-sections,--no-as-needed,--disable-new-dtags",
            *inputs,
            *job["flags"],
            *_search_path_flags(job["module"], job["needed"]),
            "-o",
            job["out"],
        )


if __name__ == "__main__":
    main(sys.argv[1])
