"""Makes a repository of wheels, with a copy of the Bazel module that builds them."""

import re
import shutil
import tempfile
from pathlib import Path

from wheelmatrix.errors import MatrixError

MODULE = Path("third_party", "pterun")
_PACKAGE = Path(__file__).parent
# The module's files but for this package. Bazel makes it.
_ARCHIVE = _PACKAGE / "module.zip"
_MARKER = "WRITTEN_BY_WHEELMATRIX"
_WORKFLOW = ".github/workflows/wheels.yml"
# A line of the workflow with this comment, and all that is indented below it.
_PTERUNS_OWN = re.compile(r"^( *)\S.*# pterun's own\n(?:(?:\1 .*\n)+\n?)?", re.MULTILINE)

BUILD_FILE = 'load("@wheel_plan//:defs.bzl", "wheel_matrix")\n\nwheel_matrix(name = "dist")\n'
_FILES = {
    ".bazelignore": f"{MODULE.as_posix()}\n",
    ".bazelrc": """\
common --lockfile_mode=off
common --noenable_workspace
common:pypi-torch --repo_env=WHEELMATRIX_TORCH_INDEX=pypi

build --platforms=@pterun//platforms:linux_x86_64
build --compilation_mode=opt
build --experimental_platform_in_output_dir
build --incompatible_strict_action_env
build --nobuild_runfile_links
build --sandbox_default_allow_network=false

test --test_output=errors

# Give the address after --config, or in user.bazelrc.
build:remote-cache --noremote_upload_local_results --remote_local_fallback
build:remote-cache-write --config=remote-cache --remote_upload_local_results

try-import %workspace%/user.bazelrc
""",
    ".gitattributes": "# Patches and sources must keep their bytes on Windows.\n* -text\n",
    ".gitignore": "/bazel-*\n/dist/\n/user.bazelrc\n__pycache__/\n",
    "MODULE.bazel": f"""\
bazel_dep(name = "pterun")
local_path_override(
    module_name = "pterun",
    path = "{MODULE.as_posix()}",
)

wheels = use_extension("@pterun//matrix:wheels.bzl", "wheels")
wheels.plan(
    name = "wheel_plan",
    packages = "//wheels:BUILD.bazel",
)
use_repo(wheels, "wheel_plan")
""",
    "bazelw": f'#!/bin/sh\nexec python3 "$(dirname "$0")/{MODULE.as_posix()}/bazelw" "$@"\n',
    "wheels/BUILD.bazel": BUILD_FILE,
    "wheels/_defaults.yml": """\
# Only what differs from wheelmatrix's own defaults, such as:
# cuda: [12.8, 13.0]
# min_python: 3.11
# platforms: [linux, windows, linux_aarch64]
# torch_index: pypi
""",
}


def init(folder: Path) -> list[str]:
    """Replaces the module's copy, and writes each other file that is missing. Returns a report."""
    if not _ARCHIVE.exists():
        raise MatrixError("this wheelmatrix has no Bazel module in it; install it from its wheel")
    module = folder / MODULE
    if module.exists() and not (module / _MARKER).exists():
        raise MatrixError(f"{module} is not wheelmatrix's copy, so it is not replaced; move it")
    try:
        _copy_module(module)
        return [f"wrote {module}", *_write_missing(folder, _files_for(module))]
    except OSError as error:
        raise MatrixError(f"cannot write {error.filename}: {error.strerror}") from None


def _copy_module(module: Path) -> None:
    module.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=module.parent) as scratch:
        shutil.unpack_archive(_ARCHIVE, new := Path(scratch, "new"))
        shutil.copytree(
            _PACKAGE,
            new / "matrix/wheelmatrix",
            ignore=shutil.ignore_patterns("__pycache__", _ARCHIVE.name),
            copy_function=shutil.copyfile,
        )
        (new / _MARKER).write_text("`wheelmatrix init` replaces this folder, with any edits.\n")
        if module.exists():
            module.rename(Path(scratch, "old"))
        new.rename(module)


def _files_for(module: Path) -> dict[str, str]:
    workflow = _PTERUNS_OWN.sub("", (module / _WORKFLOW).read_text("utf-8"))
    version = (module / ".bazelversion").read_text("utf-8")
    return _FILES | {".bazelversion": version, _WORKFLOW: workflow}


def _write_missing(folder: Path, files: dict[str, str]) -> list[str]:
    report = []
    for name, text in sorted(files.items()):
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
            path.chmod(0o755 if text.startswith("#!") else 0o644)
            report.append(f"wrote {path}")
        elif path.read_bytes() != text.encode():
            report.append(f"kept {path}, which differs from what a new repository gets")
    return report
