"""The variables that give a build its compilers."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from wheelmatrix.errors import MatrixError
from wheelmatrix.standalone import old_libstdcxx

_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")
# What Windows' own programs cannot do without, and where Visual Studio is.
FROM_WINDOWS = (
    *("COMSPEC", "NUMBER_OF_PROCESSORS", "OS", "PATHEXT", "PROCESSOR_ARCHITECTURE", "PROGRAMDATA"),
    *("PROGRAMFILES", "PROGRAMFILES(X86)", "SYSTEMDRIVE", "SYSTEMROOT", "VSINSTALLDIR", "WINDIR"),
)
# Nothing may tie the wheel to the machine that builds it: neither its CPU, nor its own CUDA.
_WRAPPER = """for word; do
  shift
  case $word in
    -march=native | -mcpu=native | -mtune=native) continue ;;
    /usr/local/cuda*/* | -[IL]/usr/local/cuda*/* | -isystem/usr/local/cuda*/*)
      rest=${word#*/usr/local/cuda}
      word=${word%%/usr/local/cuda*}$toolkit/${rest#*/} ;;
  esac
  set -- "$@" "$word"
done
"""
_HAS_MSVC = "-requires", "Microsoft.VisualStudio.Component.VC.Tools.x86.x64"


def _write_runtimes(prefix: str, folder: Path) -> None:
    """In place of GCC's libraries, so that nothing asks for more than manylinux_2_28 has."""
    folder.mkdir()
    (old := folder / "old").mkdir()
    stub, archive = old / "libstdc++.so.6", old / "iostream.a"
    old_libstdcxx.main(f"{prefix}g++", str(stub), str(archive))
    (folder / "libstdc++.so").write_text(f'GROUP("{archive}" "{stub}" -l:libstdc++.a)\n')
    (folder / "libgcc_s.so").write_text("GROUP(-lgcc libgcc_s.so.1)\n")


def gcc_variables(gcc: Path, toolkit: Path | None, scratch: Path) -> dict[str, str]:
    """Its PATH has the usual names of a compiler's programs."""
    prefix = str(next(gcc.glob("bin/*-g++"))).removesuffix("g++")
    _write_runtimes(prefix, runtimes := scratch / "runtimes")
    (programs := scratch / "bin").mkdir()
    for name in _BINUTILS:
        (programs / name).symlink_to(prefix + name)
    (programs / "patchelf").symlink_to(gcc / "bin/patchelf")
    start = f"#!/bin/sh\ntoolkit={shlex.quote(str(toolkit or '/nonexistent'))}\n{_WRAPPER}"
    for name, real in {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++"}.items():
        words = [prefix + real, f"-L{runtimes}", f"-ffile-prefix-map={scratch}=."]
        (programs / name).write_text(f'{start}exec {shlex.join(words)} "$@"\n')
        (programs / name).chmod(0o755)
    c, cxx = str(programs / "gcc"), str(programs / "g++")
    return {
        "AR": str(programs / "ar"),
        "CC": c,
        "CUDAHOSTCXX": cxx,
        "CXX": cxx,
        "LDCXXSHARED": f"{cxx} -shared",
        # The stubs of CUDA's libraries define less than the real ones.
        "LDFLAGS": "-Wl,--allow-shlib-undefined,-z,noexecstack",
        "LDSHARED": f"{c} -shared",
        "PATH": os.pathsep.join([str(programs), "/usr/bin", "/bin"]),
    }


def _visual_studio(cuda: Version | None) -> Path:
    if chosen := os.environ.get("VSINSTALLDIR"):
        return Path(chosen)
    installer = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio/Installer")
    # nvcc took up Visual Studio 2026, which is version 18, with CUDA 13.2.
    versions = "[16,18)" if cuda and cuda < Version("13.2") else "[16,19)"
    options = "-latest", "-products", "*", "-version", versions, *_HAS_MSVC, "-utf8"
    if (vswhere := installer / "vswhere.exe").exists():
        command: list[str | Path] = [vswhere, *options, "-property", "installationPath"]
        if found := subprocess.run(command, capture_output=True, encoding="utf-8").stdout.strip():
            return Path(found)
    advice = "install its C++ build tools, or set VSINSTALLDIR"
    raise MatrixError(f"there is no Visual Studio of a version in {versions} with MSVC; {advice}")


def msvc_variables(cuda: Version | None, plain: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """What Visual Studio's own script makes of the `plain` variables."""
    script = _visual_studio(cuda) / "VC/Auxiliary/Build/vcvars64.bat"
    system = Path(plain["SYSTEMROOT"], "System32")
    git = [folder for folder in os.get_exec_path() if Path(folder, "git.exe").exists()]
    # A variable carries the path, so that cmd reads none of it as syntax.
    given = {
        **plain,
        "PATH": os.pathsep.join([str(system), *git]),
        "WHEELMATRIX_SCRIPT": str(script),
    }
    (asker := scratch / "ask.bat").write_text('@call "%WHEELMATRIX_SCRIPT%" >nul && set\r\n')
    command: list[str | Path] = [system / "cmd.exe", "/d", "/u", "/c", asker]
    result = subprocess.run(command, env=given, input=b"", capture_output=True)
    lines = result.stdout.decode("utf-16-le", "replace").splitlines()
    found = {
        name.upper(): value for name, _, value in (line.partition("=") for line in lines) if name
    }
    if result.returncode or "INCLUDE" not in found:
        raise MatrixError(f"{script} does not set MSVC up")
    return found | {"DISTUTILS_USE_SDK": "1"}


def cuda_variables(home: Path) -> dict[str, str]:
    nvcc = home / "bin" / ("nvcc.exe" if os.name == "nt" else "nvcc")
    names = "CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT"
    return dict.fromkeys(names, str(home)) | {"CUDACXX": str(nvcc)}
