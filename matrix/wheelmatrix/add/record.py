"""record.py TASK PROJECT SCRATCH TORCH CUDA MACHINE GPU: writes SCRATCH/record.json.

The task "setup.py" records that file, and "backend" asks the PEP 517 backend for the metadata.
A process of its own, since it runs the package's code beside a pretended torch. setup() returns
before any command runs, so nothing is compiled or installed.
"""

import io
import json
import os
import pkgutil
import platform
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

import setuptools

from wheelmatrix.add import pretend_torch
from wheelmatrix.add.dummies import Dummies
from wheelmatrix.add.project import Project

_EXTENSION_FIELDS = (
    "name sources include_dirs define_macros undef_macros library_dirs libraries extra_objects"
    " extra_compile_args extra_link_args py_limited_api torch_kind has_dlink"
)


class _CalledError(BaseException):
    """Ends setup.py at its call of setup()."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments = arguments


def _run_setup_py(builtins: dict[str, Any]) -> dict[str, Any]:
    import distutils.core  # That of setuptools, which has been imported.

    def stop(**arguments: Any) -> NoReturn:
        raise _CalledError(arguments)

    setuptools.setup = distutils.core.setup = stop
    sys.argv = ["setup.py", "bdist_wheel"]
    sys.path.insert(0, os.getcwd())
    try:
        runpy.run_path(os.path.abspath("setup.py"), builtins, run_name="__main__")
    except _CalledError as call:
        return call.arguments
    sys.exit("it never calls setup()")


def _python_files(distribution: Any, scratch: Path) -> dict[str, str]:
    distribution.ext_modules = []  # Their paths may be absolute, which a manifest refuses.
    distribution.get_command_obj("egg_info").egg_base = str(scratch)
    command = distribution.get_command_obj("build_py")
    command.build_lib = str(built := scratch / "lib")
    command.ensure_finalized()
    return {os.path.relpath(to, built): at for to, at in command.get_output_mapping().items()}


def _data_files(distribution: Any) -> list[tuple[str, str]]:
    """Pairs of a folder and a file. setup() also takes a file alone, for the top folder."""
    pairs = []
    for entry in distribution.data_files or []:
        folder, names = ("", [entry]) if isinstance(entry, str | os.PathLike) else entry
        pairs += [(os.fspath(folder), os.fspath(name)) for name in names]
    return pairs


def _log_variables(log: Path, project: str) -> None:
    """Writes down the name of each variable that the project's own code asks for."""

    class Logging(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            files = (
                frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1))
            )
            lookups = ("os>", "os.py", "_collections_abc>", "_collections_abc.py")
            if next((file for file in files if not file.endswith(lookups)), "").startswith(project):
                with log.open("a", encoding="utf-8") as names:
                    print(name, file=names)
            return super().__getitem__(name)

    os.environ.__class__ = Logging


def _does_work(command: object) -> bool:
    """Whether it replaces a step of setuptools' or torch's, and does not just set an option."""
    if not isinstance(command, type):
        return True  # setuptools also takes a function, which may return any command.
    # pybind11's only chooses the C++ standard.
    ours = "setuptools", "distutils", "wheel", "builtins", "pybind11.setup_helpers"
    classes = (each for each in command.__mro__ if not each.__module__.startswith(ours))
    steps = {"run", "build_extension", "build_extensions"}
    return any(steps & vars(each).keys() for each in classes)


def _backends_metadata(scratch: Path) -> str:
    project = Project(Path.cwd())
    sys.path[:0] = map(os.path.abspath, project.config["build-system"].get("backend-path", []))
    name = pkgutil.resolve_name(project.backend).prepare_metadata_for_build_wheel(str(scratch))
    return Path(scratch, name, "METADATA").read_text("utf-8")


def main(
    task: str, project: str, scratch: Path, torch: str, cuda: str, machine: str, gpu: str
) -> None:
    dummies = pretend_torch.install(scratch / "toolkit", torch, cuda, gpu, (scratch / "gpu").touch)
    platform.machine = platform.processor = lambda: machine
    os.chdir(project)
    _log_variables(scratch / "variables.txt", os.getcwd())
    facts = _backends_metadata(scratch) if task == "backend" else _record(dummies, scratch)
    (scratch / "record.json").write_text(json.dumps(facts, default=str))


def _record(dummies: Dummies, scratch: Path) -> dict[str, Any]:
    arguments = _run_setup_py(dummies.builtins())
    clones = scratch / "toolkit/clones"
    uses_cython = "Cython.Build" in sys.modules
    commands = arguments.pop("cmdclass", None) or {}
    kept = {
        key: value for key, value in arguments.items() if key not in ("distclass", "setup_requires")
    }
    distribution = setuptools.Distribution(kept | {"script_name": "setup.py"})
    distribution.parse_config_files()
    distribution.set_defaults()
    distribution.metadata.write_pkg_file(pkg_info := io.StringIO())
    points = distribution.entry_points or {}
    return {
        "abi_suffix": not getattr(commands.get("build_ext"), "no_python_abi_suffix", False),
        "clones": clones.read_text("utf-8").split() if clones.exists() else [],
        "commands_that_work": [
            name for name in commands if name.startswith("build") and _does_work(commands[name])
        ],
        "data_files": _data_files(distribution),
        "denied": sorted(dummies.denied),
        "entry_points": {"": points} if isinstance(points, str) else points,
        "extensions": [
            {key: getattr(extension, key, None) for key in _EXTENSION_FIELDS.split()}
            for extension in distribution.ext_modules or []
        ],
        "guessed": sorted(dummies.made_up),
        "has_libraries": bool(distribution.libraries),
        "headers": list(distribution.headers or []),
        "include_dirs": distribution.include_dirs or [],
        "licenses": list(distribution.metadata.license_files or []),
        "own_commands": [
            name
            for name, command in commands.items()
            if name.startswith(("build", "bdist_wheel", "install"))
            and command.__module__ not in (pretend_torch.__name__, "pybind11.setup_helpers")
        ],
        "package": distribution.ext_package,
        "pkg_info": pkg_info.getvalue(),
        "python_files": _python_files(distribution, scratch),
        "scripts": list(distribution.scripts or []),
        "setup_requires": list(arguments.get("setup_requires") or []),
        "uses_cython": uses_cython,
    }


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), *sys.argv[4:])
