"""The Debian route: Bazel's rules from Debian's packages in place of the Central Registry."""

import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools.bootstrap import apt
from tools.bootstrap.steps import SetupError, once
from tools.bootstrap.workspace import ROOT, pinned

_STANDINS = ROOT / "tools" / "debian_standins"

# Bazel's built-in module depends on these, but nothing that this workspace builds uses them.
_EMPTY_MODULES = ("apple_support", "buildozer", "protobuf", "zlib")

# The first is for the stand-in of wheelmaker. Bazel overrides no module that nothing needs.
_MORE_DEPENDENCIES = 'bazel_dep(name = "pterun")\nbazel_dep(name = "pybind11_bazel")\n'


class UnavailableError(Exception):
    """This machine cannot take the Debian route; the message says why."""


def bazelrc() -> Path:
    """Return a bazelrc file that points Bazel at the rules, fetching them on first use."""
    if not _is_debian():
        raise UnavailableError("this is not Debian")
    wanted = pinned("DEBIAN_RULES"), pinned("DEBIAN_SUITES")
    packages = once("debian", wanted, "fetching Bazel's rules from Debian", _fetch)
    if (reason := packages / "unsuitable").exists():
        raise UnavailableError(reason.read_text())
    standins = sorted(path for path in _STANDINS.rglob("*") if path.is_file())
    inputs = (
        packages.name,
        _MORE_DEPENDENCIES,
        [(path.name, path.read_bytes()) for path in standins],
    )
    modules = once("rules", inputs, "preparing the rules", lambda to: _assemble(packages, to))
    return modules / "bazelrc"


def _is_debian() -> bool:
    try:
        return platform.freedesktop_os_release()["ID"] == "debian" and apt.is_available()
    except OSError:
        return False


def _fetch(folder: Path) -> None:
    """Unpack the first suitable suite. Only a verdict on versions is remembered, not a failure."""
    unsuitable = []
    failed = False
    for suite in pinned("DEBIAN_SUITES"):
        shutil.rmtree(folder / "usr", ignore_errors=True)
        try:
            if not (problem := _unpack_suite(suite, folder)):
                return
        except SetupError as error:
            problem, failed = str(error), True
        unsuitable.append(f"{suite}: {problem}")
    reason = f"Debian has no suitable rules ({'; '.join(unsuitable)})"
    if failed:
        raise UnavailableError(reason)
    (folder / "unsuitable").write_text(reason)


def _unpack_suite(suite: str, folder: Path) -> str | None:
    """Return what is wrong with the suite's versions, if anything."""
    with tempfile.TemporaryDirectory() as scratch:
        client = apt.for_suite(Path(scratch), suite)
        for package, (lowest, too_new) in pinned("DEBIAN_RULES").items():
            version = client.unpack(package, folder)
            if _is_older(version, lowest) or not _is_older(version, too_new):
                return f"{package} is {version}, need at least {lowest} and below {too_new}"
    return None


def _is_older(version: str, other: str) -> bool:
    return subprocess.run(["dpkg", "--compare-versions", version, "lt", other]).returncode == 0


def _assemble(packages: Path, folder: Path) -> None:
    for manifest in packages.glob("usr/share/bazel/*/*/MODULE.bazel"):
        if match := re.search(r'module\(\s*name = "(\w+)"', manifest.read_text()):
            shutil.copytree(manifest.parent, folder / match[1])
    for name in _EMPTY_MODULES:
        (folder / name).mkdir()
        (folder / name / "MODULE.bazel").write_text(f'module(name = "{name}")\n')
    shutil.copytree(_STANDINS, folder, dirs_exist_ok=True)
    # Under their real name, they would be packages of this workspace.
    for path in list(folder.rglob("package.BUILD")):
        path.rename(path.with_name("BUILD.bazel"))
    with open(folder / "rules_python" / "MODULE.bazel", "a") as manifest_file:
        manifest_file.write(_MORE_DEPENDENCIES)

    modules = sorted(manifest.parent for manifest in folder.glob("*/MODULE.bazel"))
    flags = [f"--override_module={module.name}={module}" for module in modules]
    (registry := folder / "empty_registry").mkdir()
    flags.append(f"--registry={registry.as_uri()}")
    (folder / "bazelrc").write_text("".join(f"common {shlex.quote(flag)}\n" for flag in flags))
