"""Whether the loader of the tag's system accepts each binary's headers."""

import re
from collections.abc import Iterator, Sequence

from wheelmatrix.verify.binary import Binary, is_command
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.libraries import is_in_group
from wheelmatrix.verify.loading import Load
from wheelmatrix.verify.modules import has_python_suffix
from wheelmatrix.verify.platform_tags import Target
from wheelmatrix.verify.python_code import module_name
from wheelmatrix.verify.report import Report

# The largest that common kernels use. Red Hat's and NVIDIA's for Arm have 64 KiB.
_PAGE_SIZES = {"aarch64": 1 << 16, "ppc64le": 1 << 16, "ppc64": 1 << 16}
# glibc keeps 1664 bytes for all the libraries that are loaded after a program starts, and padding.
_SPARE_TLS_BYTES = 2048
_FIRST_GLIBC_WITH_PACKED_RELOCATIONS = (2, 36)


def check_headers(wheel: Contents, target: Target, loads: Sequence[Load], report: Report) -> None:
    binaries = list(dict.fromkeys(member for load in loads for member in load.members))
    opened = {member for load in loads if load.root.is_library for member in load.members}
    for binary in binaries:
        problems = [*binary.defects, *_always(binary, target)]
        for problem in (*problems, *(_when_opened(binary, target) if binary in opened else ())):
            report.fault("loader", problem, binary.path)
        if binary.x86_level > 2:
            has_fallback = any(b.x86_level <= 2 and b.resembles(binary) for b in binaries)
            message = f"loads only on a CPU with x86-64-v{binary.x86_level}"
            report.fault_if(not has_fallback, "loader", message, binary.path)
        if not binary.is_library:
            _check_program(binary, wheel, target, report)


def check_impostors(wheel: Contents, report: Report) -> None:
    for path in (*wheel.impostors, *wheel.objects):
        is_imported = path.endswith(".so") and wheel.python_code.imports(module_name(path))
        if has_python_suffix(path) or is_imported:
            report.fault("binary", "is named like a module, but is not a library", path)
        elif path in wheel.impostors:
            report.cannot_check("binary", "is named like a library, but is not one", path)


def _always(binary: Binary, target: Target) -> Iterator[str]:
    if binary.page_size < (page := _PAGE_SIZES.get(binary.machine, 4096)):
        yield (
            f"its segments are not aligned for pages of {page >> 10} KiB; "
            f"link it with -z max-page-size={page}"
        )
    is_too_old = target.glibc and target.glibc < _FIRST_GLIBC_WITH_PACKED_RELOCATIONS
    if binary.has_packed_relocations and is_too_old and (binary.is_library or binary.interpreter):
        yield f"has packed relocations, which {target.tag} does not; link it without them"


def _when_opened(binary: Binary, target: Target) -> Iterator[str]:
    """What only dlopen refuses. A program may start with such a library."""
    is_musl = target.family == "musllinux"
    if binary.has_executable_stack and not is_musl:
        yield "asks for an executable stack, which glibc 2.41 refuses; link it with -z noexecstack"
    if binary.forbids_dlopen and not is_musl:
        yield "cannot be loaded once Python has started; link it without -z nodlopen"
    if binary.static_tls_bytes > (0 if is_musl else _SPARE_TLS_BYTES):
        yield (
            f"wants {binary.static_tls_bytes} bytes of static thread-local storage, which is more "
            "than the loader has to spare; compile it without -ftls-model=initial-exec"
        )


def _check_program(binary: Binary, wheel: Contents, target: Target, report: Report) -> None:
    path = binary.path
    if re.search(r"\.(so(\.\d+)*|dll|pyd)$", path):
        report.fault("loader", "is a program, and cannot be loaded as a library", path)
    if binary.interpreter:
        folder, _, name = binary.interpreter.rpartition("/")
        if folder not in ("/lib", "/lib64") or not is_in_group(target.family, name, binary):
            message = f"starts through {binary.interpreter}, which {target.tag} does not have"
            report.fault("loader", message, path)
    if binary.system == "linux" and is_command(path) and not wheel.archive.is_executable(path):
        report.fault("loader", "is a command, but pip installs it without an execute bit", path)
