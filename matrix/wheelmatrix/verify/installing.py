"""Whether pip and uv will take a wheel, and can write each of its files."""

import configparser
import posixpath
import re
from collections.abc import Iterator

from packaging.tags import Tag
from packaging.version import Version

from wheelmatrix.axes import admits
from wheelmatrix.verify.binary import installed_path
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.python_code import module_name
from wheelmatrix.verify.report import Report

_SCHEMES = ("data", "headers", "platlib", "purelib", "scripts")
_LONGEST_NAME = 255
_RESERVED_ON_WINDOWS = re.compile(
    r'(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\..*)?|.*[<>:"|?*\0-\x1f].*', re.I | re.S
)
_SCRIPT = re.compile(r"([\w.-]+)\s*:\s*[\w.-]+\s*(\[.*\])?")


def check_installing(wheel: Contents, report: Report) -> None:
    _check_tags(wheel, report)
    _check_data_folder(wheel, report)
    _check_names(wheel, report)
    for path in wheel.archive.sizes:
        if re.fullmatch(r"[^/]+\.dist-info/entry_points\.txt", path):
            _check_entry_points(path, wheel, report)


def _pythons_taking(tag: Tag) -> Iterator[Version]:
    """Those whose installers list this tag, whatever its platform."""
    if not (match := re.fullmatch(r"([a-z]+)([23])(\d*)", tag.interpreter)):
        yield from (Version(f"3.{minor}") for minor in range(100))
        return
    kind, major, minor = match.groups()
    is_for_later_ones = tag.abi == "none" if kind == "py" else tag.abi in ("abi3", "abi3t")
    if kind == "py":
        is_listed = is_for_later_ones
    elif kind == "cp":
        is_own = is_for_later_ones or re.fullmatch(rf"{tag.interpreter}t?d?(m?u?)", tag.abi)
        has_old_flags = tag.abi.endswith(("m", "u")) and major == "3" and int(minor or 0) > 7
        has_abi = is_own and not has_old_flags and tag.platform != "any"
        is_listed = bool(minor and (tag.abi == "none" or has_abi))
    else:
        is_listed = True
    if is_listed:
        first = int(minor or 0)
        last = 100 if is_for_later_ones or not minor else first + 1
        yield from (Version(f"{major}.{each}") for each in range(first, last))


def _check_tags(wheel: Contents, report: Report) -> None:
    pythons = {python for tag in wheel.name.tags for python in _pythons_taking(tag)}
    tags = ", ".join(sorted(map(str, wheel.name.tags)))
    if not pythons:
        report.fault("install", f"no Python takes a wheel that is tagged {tags}")
    elif not any(admits(wheel.requires_python, python) for python in pythons):
        message = f"it requires Python {wheel.requires_python}, but is tagged {tags}"
        report.fault("install", message)


def _check_data_folder(wheel: Contents, report: Report) -> None:
    tops = {path.partition("/")[0] for path in wheel.archive.sizes}
    own = {top.removesuffix("dist-info") + "data" for top in tops if top.endswith(".dist-info")}
    for top in sorted(top for top in tops - own if top.endswith(".data")):
        report.fault("install", "is not named as the .dist-info folder is, so uv ignores it", top)
    for path in wheel.archive.sizes:
        top, *rest = path.split("/")
        if top in own and (len(rest) < 2 or rest[0] not in _SCHEMES):
            report.fault("install", f"is in none of the folders {', '.join(_SCHEMES)}", path)


def _check_names(wheel: Contents, report: Report) -> None:
    tags = wheel.name.platform_tags
    is_for_windows = any(tag == "any" or tag.startswith("win") for tag in tags)
    places: dict[str, str] = {}
    for path in wheel.archive.sizes:
        parts = path.split("/")
        if any(len(part.encode()) > _LONGEST_NAME for part in parts):
            report.fault("install", f"has a name of more than {_LONGEST_NAME} bytes", path)
        elif "\\" in path and not all(tag.startswith("win") for tag in tags):
            report.fault("install", "has a backslash, which makes no folder on Linux", path)
        elif is_for_windows and any(map(_RESERVED_ON_WINDOWS.fullmatch, parts)):
            report.fault("install", "has a name that Windows does not allow", path)
        place = posixpath.normpath(installed_path(path))
        if is_for_windows:
            place = re.sub(r"(?<=[^./])[. ]+(?=/|$)", "", place.lower())
        if (other := places.setdefault(place, path)) != path:
            is_here_too = posixpath.normpath(installed_path(path)) == installed_path(other)
            message = f"takes the place of {other}{'' if is_here_too else ' on Windows'}"
            differs = wheel.archive.digest(path) != wheel.archive.digest(other)
            report.fault_if(differs, "install", message, path)

    folders = {place[:end] for place in places for end, letter in enumerate(place) if letter == "/"}
    for place in sorted(folders & places.keys()):
        report.fault("install", "is both a file and a folder", places[place])


def _check_entry_points(path: str, wheel: Contents, report: Report) -> None:
    groups = configparser.ConfigParser(delimiters=["="], strict=False, interpolation=None)
    groups.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        groups.read_string(re.sub(r"(?m)^[ \t]+", "", wheel.archive.read(path).decode()))
    except (configparser.Error, UnicodeDecodeError) as error:
        message = f"installers cannot read it: {' '.join(str(error).split())}"
        return report.fault("install", message, path)
    modules = {
        module_name(file).removesuffix(".__init__")
        for file in wheel.archive.sizes
        if file.endswith((".py", ".pyc", ".so", ".pyd"))
    }
    for group in ("console_scripts", "gui_scripts"):
        for name, value in groups[group].items() if group in groups else ():
            if re.search(r"^/|(^|/)\.\.(/|$)", name.replace("\\", "/")):
                report.fault("install", f"the command {name} escapes the folder of commands", path)
            elif not (script := _SCRIPT.fullmatch(value)):
                message = f"the command {name} must be module:function, but is {value!r}"
                report.fault("install", message, path)
            elif script[1].partition(".")[0] in modules and script[1] not in modules:
                message = f"the command {name} imports {script[1]}, which is not in the wheel"
                report.fault("install", message, path)
    return None
