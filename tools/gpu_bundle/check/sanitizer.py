"""How compute-sanitizer is called, and how its output is read."""

import re
import shutil

_PREFIX = "========= "
_OUR_KERNELS = ["--kernel-name", "kns=pterun_"]
_OPTIONS = {
    "memcheck": ["--padding", "256"],
    "racecheck": _OUR_KERNELS,
    "synccheck": _OUR_KERNELS,
    # It must see cuBLASLt's writes too. A copy of a tensor with gaps reads unwritten bytes.
    "initcheck": ["--check-api-memory-access", "no"],
}
# The callers check the driver's errors themselves, and expect some.
_COMMON = ["--report-api-errors", "no", "--print-limit", "20", "--show-backtrace", "device"]

ENVIRONMENT = {"PTERUN_NAME_CASES": "1", "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}


def launcher(tool: str) -> list[str] | None:
    program = shutil.which("compute-sanitizer")
    return [program, "--tool", tool, *_OPTIONS[tool], *_COMMON] if program else None


def refusal(log: str) -> str:
    """Its message, if it cannot work on this machine."""
    found = re.search(f"^{_PREFIX}(.*Device not supported.*)", log, re.MULTILINE)
    return found[1] if found else ""


def findings(log: str) -> list[str]:
    """The first line of each, after its case. A run that was cut short has no summary to go by."""
    found, case = [], ""
    for line in log.splitlines():
        if line.startswith("-- "):
            case = line[3:]
        elif re.match(rf"{_PREFIX}(?!COMPUTE-SANITIZER|\w+ SUMMARY: 0 )\S", line):
            found.append(f"{case}: {line.removeprefix(_PREFIX)}")
    return found
