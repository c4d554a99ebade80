"""Whether the CUDA libraries that a wheel needs are those of the CUDA in its name."""

import re

from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.report import Report

_LIBRARY = re.compile(
    r"(?:lib)?(cudart|cublas|cufft|cupti|cusolver|cusparse|npp[a-z]+|nvblas|nvfatbin|nvjitlink"
    r"|nvjpeg|nvrtc)(?:(?<=blas)lt|(?<=fft)w|mg|-builtins)?(?:-[0-9a-f]{8,})?(?:\.so\.|64_|_)(\d\d)"
)
# By CUDA's major, the number in the names of the libraries that do not simply carry it.
_NUMBERS = {
    "cufft": {11: 10, 12: 11, 13: 12},
    "cusolver": {11: 11, 12: 11, 13: 12},
    "cusparse": {11: 11, 12: 12, 13: 12},
}


def major_in_project(name: str) -> int | None:
    """As in nvidia-cublas-cu12 or cupy-cuda13x."""
    match = re.search(r"[-_]cu(?:da)?(1\d)[\dx]?$", name, re.I)
    return int(match[1]) if match else None


def _majors(library: str) -> list[int]:
    """Those that have a library of this name. Empty if the name does not tell."""
    match = _LIBRARY.match(library.lower())
    if not match or library.lower().startswith("cupti64_"):  # That one carries a year.
        return []
    if match[1] not in _NUMBERS:
        return [int(match[2])]
    return [major for major, number in _NUMBERS[match[1]].items() if number == int(match[2])]


def _claims(wheel: Contents) -> dict[str, int]:
    """Each thing that says which major it is for, the weightiest first."""
    claims = {"its name": wheel.name.cuda.major} if wheel.name.cuda else {}
    if major := major_in_project(wheel.name.project):
        claims.setdefault("its name", major)
    if match := re.search(r"\+cu(\d\d)\d\b", str(wheel.torch_pin or "")):
        claims[f"torch{wheel.torch_pin}"] = int(match[1])
    return claims


def check_cuda_major(wheel: Contents, report: Report) -> None:
    if not (claims := _claims(wheel)):
        return
    (source, major), *others = claims.items()
    wanted = f"{source} says CUDA {major}"
    for requirement in wheel.requirements:
        is_runtime = requirement.name.startswith("nvidia") and "extra" not in str(
            requirement.marker
        )
        if is_runtime and (other := major_in_project(requirement.name)):
            others.append((requirement.name, other))
    for requirement_text, other in others:
        if other != major:
            report.fault("cuda", f"it requires {requirement_text}, of CUDA {other}, but {wanted}")

    def strays(binary: Binary) -> list[str]:
        return [name for name in binary.needed if major not in (_majors(name) or [major])]

    fitting = [b for b in wheel.binaries if any(map(_majors, b.needed)) and not strays(b)]
    for binary in wheel.binaries:
        for name in strays(binary):
            majors = _majors(name)
            # A newer driver runs an older runtime, so one that the wheel brings along works.
            is_brought = binary.key(name) in wheel.library_names and majors[0] < major
            has_alternative = binary.exports and any(map(binary.resembles, fitting))
            message = f"needs {name}, of CUDA {' or '.join(map(str, majors))}, but {wanted}"
            report.fault_if(not (is_brought or has_alternative), "cuda", message, binary.path)
