"""The examples, cross-built against the other platforms' wheels and run under emulation."""

import os
import shutil
import zipfile

import programs
import projects
from projects import EXAMPLES, run, tool

from wheelmatrix.standalone import wine


def cross_build(project, system, folder):
    with zipfile.ZipFile(os.environ[f"{system.upper()}_WHEEL"]) as wheel:
        wheel.extractall(folder / "site")
    using = projects.with_c_compiler(tool(f"{system.upper()}_COMPILER"))
    flags = "-static-libstdc++ -static-libgcc" if system == "Linux" else "-static"
    return projects.build(
        EXAMPLES / project, folder / project, folder / "site" / "pterun",
        f"-DCMAKE_SYSTEM_NAME={system}",
        f"-DCMAKE_EXE_LINKER_FLAGS={flags} -Wl,--as-needed -Wl,--gc-sections", using=using,
    )  # fmt: skip


def check(launch, run_model, run_with_softshrink, folder):
    """Each run starts the pool's workers, so it ends only if they let the process exit."""
    for name in ("resnet", programs.DELEGATED):
        inputs, expected = programs.calls(name)[0]
        printed = launch(run_model, programs.path(name), *projects.save(inputs, folder))
        for actual, wanted in zip(projects.parse(printed), expected, strict=True):
            programs.assert_matches(actual, wanted)
    (output,) = projects.parse(launch(run_with_softshrink, EXAMPLES / "custom_op/softshrink.pte"))
    assert output.tolist() == [[1.5] * 3] * 2


def test_aarch64_under_qemu(tmp_path):
    cpp, custom = (cross_build(project, "Linux", tmp_path) for project in ("cpp", "custom_op"))
    sysroot = tool("LINUX_COMPILER").parents[1] / "aarch64-conda-linux-gnu" / "sysroot"
    qemu = [tool("QEMU"), "-cpu", "cortex-a72", "-L", sysroot, "-E", "PTERUN_NUM_THREADS=4"]
    programs_ = cpp / "run_model", custom / "run_with_softshrink"
    check(lambda *command: run(*qemu, *command).stdout, *programs_, tmp_path)


def test_windows_under_wine(tmp_path):
    cpp, custom = (cross_build(project, "Windows", tmp_path) for project in ("cpp", "custom_op"))
    for library in (tmp_path / "site" / "pterun" / "lib").glob("*.dll"):
        shutil.copy(library, custom)
    env = projects.environment(PTERUN_NUM_THREADS="4", **wine.environment(tmp_path / "wine"))
    programs_ = cpp / "run_model.exe", custom / "run_with_softshrink.exe"
    check(lambda *command: run(tool("WINE"), *command, env=env).stdout, *programs_, tmp_path)

    env["PKG_CONFIG_PATH"] = str(tmp_path / "site" / "pterun" / "lib" / "pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "pterun", env=env).stdout.split()
    cc, _ = projects.with_c_compiler(tool("WINDOWS_COMPILER"))
    run(cc, projects.SOURCES / "components" / "load.c", *flags, "-o", cpp / "load.exe")
    printed = run(tool("WINE"), cpp / "load.exe", programs.path(programs.DELEGATED), env=env).stdout
    assert printed == "loaded\nready\n"
