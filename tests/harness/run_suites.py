"""Installs a wheel beside numpy and runs pytest on it, natively or under an emulator.

Options that it does not know go to pytest.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import pytest

from wheelmatrix.standalone import wine

SCRATCH = Path(os.environ["TEST_TMPDIR"])
# By a sanitizer's library: a function that only instrumented code calls.
REPORTERS = {
    "libasan": b"__asan_report_load4\0",
    "libtsan": b"__tsan_write4\0",
    "libubsan": b"__ubsan_handle_pointer_overflow_abort\0",
}


def parse():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("wheel", "numpy", "python"):
        parser.add_argument(f"--{name}", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--also", action="append", default=[], type=Path, help="another's folder")
    parser.add_argument("--qemu", nargs=2, metavar=("PROGRAM", "CPU"))
    parser.add_argument("--sysroot", nargs="+", type=Path, help="files in its lib folders")
    parser.add_argument("--wine", type=Path, metavar="PROGRAM")
    parser.add_argument("--no-deps", action="store_true", help="ignore the wheel's requirements")
    parser.add_argument("--share-imports", action="store_true", help="of this program")
    parser.add_argument("--preload", nargs="+", type=Path, help="a sanitizer's libraries")
    parser.add_argument("--suites", nargs="+", required=True)
    return parser.parse_known_args()


def install(wheel, others, numpy, no_deps):
    _, _, python_tag, abi, numpy_platforms = numpy.stem.split("-")
    platforms = {wheel.stem.rpartition("-")[2], *numpy_platforms.split(".")}
    site = SCRATCH / "site"
    options = (
        "--quiet --isolated --no-index --no-compile --only-binary=:all: --root-user-action=ignore"
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options.split(), f"--target={site}",
         f"--python-version={python_tag[2:]}", f"--abi={abi}",
         *(f"--platform={tag}" for tag in platforms),
         f"--find-links={numpy.parent}", *(["--no-deps", numpy] if no_deps or others else []),
         wheel, *others],
        check=True,
    )  # fmt: skip
    return site


def require_instrumented(site, sanitizers):
    for name in ("libpterun.so.0", "libpterun_kernels.so.0"):
        code = (site / "pterun" / "lib" / name).read_bytes()
        for sanitizer in sanitizers:
            if REPORTERS[sanitizer.name.partition(".")[0]] not in code:
                sys.exit(f"{name} was not compiled for {sanitizer.name}")


def run_under_wine(program, python, arguments, environment):
    environment |= wine.environment(SCRATCH / "wine") | {
        "PYTHONPATH": ";".join(f"Z:{path}" for path in environment["PYTHONPATH"].split(":")),
        "PYTHONUTF8": "1",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # Python on Wine cannot start if one of its standard streams is a file.
    for command in (wine.SET_UP, [python, *arguments]):
        result = subprocess.run([program, *command], env=environment, **pipes)
        sys.stdout.buffer.write(result.stdout)
    return result.returncode


def main():
    args, pytest_options = parse()
    (wheel,) = args.wheel.iterdir()
    others = [path.resolve() for folder in args.also for path in folder.iterdir()]
    site = install(wheel, others, args.numpy, args.no_deps)
    imports = os.environ["PYTHONPATH"] if args.share_imports else Path(pytest.__file__).parents[1]
    environment = {**os.environ, "PYTHONPATH": f"{site}:{imports}", "HOME": str(SCRATCH)}
    arguments = ["tests/harness/pytest_main.py", *pytest_options, *args.suites]
    if args.wine:
        (site / "sitecustomize.py").write_text(wine.HIDE_WMI)
        return run_under_wine(args.wine.resolve(), args.python, arguments, environment)
    if args.preload:
        require_instrumented(site, args.preload)
        environment |= {
            "LD_PRELOAD": ":".join(str(library.resolve()) for library in args.preload),
            # Python never frees everything. The C++ tests and the fuzzer look for leaks.
            "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
            "TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1:die_after_fork=0",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }
        arguments.append("--capture=sys")  # Or a report would be lost with the process.
    launcher = []
    if args.qemu:
        launcher = [Path(args.qemu[0]).resolve(), "-cpu", args.qemu[1]]
        launcher += ["-L", args.sysroot[0].parents[1]] if args.sysroot else []
    return subprocess.run([*launcher, args.python, *arguments], env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
