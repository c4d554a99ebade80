"""Whether Python will find each module under its name, and the function that starts it."""

import re
from collections import defaultdict
from collections.abc import Sequence

from wheelmatrix.axes import Python
from wheelmatrix.verify.binary import INIT_PREFIXES, Binary, installed_path
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.platform_tags import Target
from wheelmatrix.verify.python_code import module_name, submodules_needed
from wheelmatrix.verify.pythons import in_suffix, pythons_of
from wheelmatrix.verify.report import Report

_MODULE_FILE = re.compile(r"(?:\w+/)*\w+(\.(?:cp|abi3)[\w-]*)?\.(so|pyd)")
_TRIPLET_MACHINES = {
    "i686": "i386",
    "armv7l": "arm",
    "ppc64le": "powerpc64le",
    "ppc64": "powerpc64",
}


def has_python_suffix(path: str) -> bool:
    """Whether its name has no use but to be imported."""
    match = _MODULE_FILE.fullmatch(installed_path(path))
    return bool(match and (match[1] or match[2] == "pyd"))


def _can_start(binary: Binary) -> bool:
    name = module_name(binary.path).removesuffix(".__init__").rpartition(".")[2]
    encoded = name if name.isascii() else name.encode("punycode").decode().replace("-", "_")
    return any(prefix + encoded in binary.init_functions for prefix in INIT_PREFIXES)


def _is_found_by(python: Python, path: str, target: Target) -> bool:
    suffix = path.rpartition("/")[2].partition(".")[2]
    if target.system == "windows":
        return suffix.lower() in ("pyd", f"{python.abi}-{target.tag}.pyd")
    if tied := in_suffix(path):
        # Before 3.11 a Python on musl called itself GNU's, unless its distribution changed that.
        libcs = {"manylinux": "gnu", "musllinux": "musl" if python.minor > 10 else "(gnu|musl)"}
        machine = _TRIPLET_MACHINES.get(target.machine, target.machine)
        triplet = rf"{machine}-linux-{libcs.get(target.family, '(gnu|musl)')}\w*"
        return tied[0] == python and suffix.endswith(".so") and bool(re.fullmatch(triplet, tied[1]))
    if re.fullmatch(r"abi3(-[\w-]+)?\.so", suffix):
        return not python.is_free_threaded
    return suffix == "so" or (suffix.startswith("abi3t") and python.minor >= 15)


def check_modules(
    wheel: Contents, target: Target, binaries: Sequence[Binary], report: Report
) -> None:
    """Build tools give a module's name to plain libraries too, which are loaded by their paths."""
    code, builds = wheel.python_code, defaultdict(list)
    for binary in binaries:
        if _MODULE_FILE.fullmatch(installed_path(binary.path)):
            builds[module_name(binary.path)].append(binary)
    needed = {binary.key(name) for binary in binaries for name in binary.needed}
    sources = {module_name(path) for path in wheel.archive.sizes if path.endswith(".py")}

    for module, files in builds.items():
        is_module = any(map(_can_start, files))
        for binary in (binary for binary in files if not _can_start(binary)):
            is_misnamed = binary.is_extension and not binary.name.startswith("lib")
            is_meant_as_one = has_python_suffix(binary.path) or is_misnamed
            has_other_use = binary.names & needed or (is_meant_as_one and code.loads_by_path)
            is_a_package = f"{module}.__init__" in sources
            if not is_a_package and (
                (is_meant_as_one and not has_other_use) or code.imports(module)
            ):
                found = f"; it has {min(binary.init_functions)}" if binary.is_extension else ""
                message = f"cannot be imported without PyInit_{module.rpartition('.')[2]}{found}"
                report.fault("python", message, binary.path)
        if is_module or (has_python_suffix(files[0].path) and not code.loads_by_path):
            _check_suffixes(module, files, module in sources, wheel, target, report)


def _check_suffixes(
    module: str,
    files: list[Binary],
    has_source: bool,
    wheel: Contents,
    target: Target,
    report: Report,
) -> None:
    pythons = pythons_of(wheel)
    left_out = [p for p in pythons if not any(_is_found_by(p, f.path, target) for f in files)]
    if not left_out:
        return
    built = sorted({tied[0].abi for file in files if (tied := in_suffix(file.path))})
    if built and left_out[0].abi not in built:
        tags = ", ".join(sorted({tag.abi for tag in wheel.name.tags}))
        message = f"is built for {', '.join(built)}, but the tag is {tags}"
        message += f", which admits Python {left_out[0]}" if len(pythons) > 1 else ""
    else:
        message = f"has a suffix that Python {left_out[0]} on {target.tag} does not look for"
    # A wheel with a build for each of several Pythons has chosen not to promise the others.
    is_bundle = len(built) > 1 and len(left_out) < len(pythons)
    code = wheel.python_code
    has_other_way = has_source or (code.may_load(files[0].name) and not code.imports(module))
    report.fault_if(not (is_bundle or has_other_way), "python", message, files[0].path)


def check_own_imports(wheel: Contents, report: Report) -> None:
    """Finds a module that was left out, if importing a top-level package is sure to need it."""
    paths = [installed_path(path) for path in wheel.archive.sizes]
    present = {".".join(module_name(path).split(".")[:2]) for path in paths}
    # Another distribution may install into the same folder.
    shared = {re.split(r"[-_.]", each.name.lower())[0] for each in wheel.requirements}
    for path in wheel.archive.sizes:
        package = re.fullmatch(r"(\w+)/__init__\.py", installed_path(path))
        if not package or package[1].lower().partition("_")[0] in shared:
            continue
        for module in sorted(submodules_needed(package[1], wheel.archive.read(path)) - present):
            report.fault("python", f"imports {module}, which is not in the wheel", path)
