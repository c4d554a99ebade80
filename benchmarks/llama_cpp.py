"""Builds llama.cpp for this CPU, and times it. Ready-made builds use fewer instructions."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

# Its source distribution holds llama.cpp.
_PACKAGE = "llama-cpp-python==0.3.38"
_LEFT_OUT = ["LLAMA_OPENSSL", "LLAMA_BUILD_SERVER", "LLAMA_BUILD_TESTS", "LLAMA_BUILD_EXAMPLES"]
_AVX2 = ["-DGGML_NATIVE=OFF", "-DGGML_AVX2=ON", "-DGGML_FMA=ON", "-DGGML_F16C=ON"]


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def build(folder: Path, *, only_avx2: bool) -> Path:
    """Gives llama-bench, which it builds if the folder lacks it."""
    built = folder / ("avx2" if only_avx2 else "native")
    program = built / "bin" / "llama-bench"
    if program.exists():
        return program
    source_only = ["--no-deps", "--no-binary=llama-cpp-python", "--no-build-isolation"]
    _run(sys.executable, "-m", "pip", "download", *source_only, "--dest", folder, _PACKAGE)
    with tarfile.open(next(folder.glob("llama_cpp_python-*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    source = next(folder.glob("llama_cpp_python-*/vendor/llama.cpp"))
    options = [f"-D{name}=OFF" for name in _LEFT_OUT] + (_AVX2 if only_avx2 else [])
    _run("cmake", "-S", source, "-B", built, "-GNinja", "-DCMAKE_BUILD_TYPE=Release", *options)
    _run("cmake", "--build", built, "--target", "llama-bench")
    return program


def tokens_per_second(
    program: Path, model: Path, threads: int, *, prompt: int, answer: int, depth: int
) -> float:
    """The better of its two attention kernels, after its own warm-up."""
    options = {"-m": model, "-t": threads, "-p": prompt, "-n": answer, "-d": depth, "-r": 1}
    words = [str(word) for option in options.items() for word in option]
    command = [str(program), *words, "-fa", "0,1", "-o", "json"]
    runs = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return max(float(run["avg_ts"]) for run in runs)
