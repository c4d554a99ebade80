"""CPU time for one torch and five Pythons: wheelmatrix against a `pip wheel` for each.

Both use the same GCC, nvcc, torch and arch list. Downloads are left out. Needs wheelmatrix and uv.
"""

import argparse
import contextlib
import os
import re
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml

from tools.bootstrap import conda
from tools.bootstrap.steps import once
from tools.bootstrap.workspace import ROOT, pinned

PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
TORCH, CUDA = "2.13.0", "13.0"
EXAMPLE = ROOT / "examples/extensions"


def cpu_seconds(*command: str | Path, cwd: Path, **environment: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, errors="replace"
    )
    if result.returncode:
        sys.exit(f"{command[0]} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def with_wheelmatrix(package: str, arch_list: str, folder: Path) -> tuple[float, Path]:
    """Also returns the unpacked source."""
    module, output = folder / "module", folder / "output"
    (module / "wheels" / package).mkdir(parents=True)
    for name in (".bazelrc", "wheels/BUILD.bazel"):
        shutil.copy(EXAMPLE / name, module / name)
    manifest = (EXAMPLE / "MODULE.bazel").read_text()
    (module / "MODULE.bazel").write_text(manifest.replace('"../.."', repr(str(ROOT))))
    keys = yaml.safe_load((EXAMPLE / "wheels" / package / "package.yml").read_text())
    keys |= {
        "arch_list": arch_list,
        "build_matrix": {"cuda": CUDA, "torch": TORCH, "python": PYTHONS},
    }
    (module / "wheels" / package / "package.yml").write_text(yaml.safe_dump(keys))

    # With --batch there is no server, so all that Bazel does is counted.
    bazel: list[str | Path] = [ROOT / "bazelw", "--batch", "--nohome_rc", f"--output_base={output}"]
    bazel += ["build", "--config=pypi-torch", "//wheels:dist"]
    cpu_seconds(*bazel, "--nobuild", cwd=module)
    return cpu_seconds(*bazel, cwd=module), next(output.glob("external/*_source_*/source"))


def _install(name: str, specs: list[str], choice: str = "solved") -> Path:
    return once(name, specs, f"fetching {name}", lambda to: conda.install(specs, to, choice=choice))


def _toolkit() -> Path:
    names = [*pinned("CUDA_PACKAGES"), *pinned("CUDA_LIBRARY_HEADERS"), "cuda-cudart_linux-64"]
    home = _install("toolkit", [*names, f"cuda-version={CUDA}"], "solved alone")
    target = home / "targets/x86_64-linux"
    links = {
        home / "include": target / "include",
        home / "lib64": target / "lib",
        target / "nvvm": home / "nvvm",
    }
    for link, actual in links.items():
        with contextlib.suppress(FileExistsError):
            link.symlink_to(actual)
    return home


def with_pip(source: Path, python: str, arch_list: str, folder: Path) -> float:
    specs = [
        re.sub(r"^(gxx.*=).*", rf"\g<1>{pinned('EXTENSION_GCC')['linux_x86_64']}", s)
        for s in pinned("GCC")["linux_x86_64"]
    ]
    gcc = _install("gcc", specs) / "bin/x86_64-conda-linux-gnu-"
    abi = f"python_abi {python}.* *_cp{python.replace('.', '')}"  # Not the free-threaded build.
    venv, base = folder / python, _install("python", [f"python={python}", abi])
    cpu_seconds("uv", "venv", f"--python={base}/bin/python", venv, cwd=folder)
    wanted = f"torch=={TORCH}", "numpy", "pip", "setuptools<82"
    cpu_seconds("uv", "pip", "install", f"--python={venv}", *wanted, cwd=folder)
    cpu_seconds(venv / "bin/python", "-c", "import torch.utils.cpp_extension", cwd=folder)
    return cpu_seconds(
        *(venv / "bin/pip", "wheel", "--no-build-isolation", "--no-deps", "--no-cache-dir", "."),
        cwd=shutil.copytree(source, venv / "source"),
        CC=f"{gcc}gcc",
        CXX=f"{gcc}g++",
        CUDA_HOME=str(_toolkit()),
        FORCE_CUDA="1",
        TORCH_CUDA_ARCH_LIST=arch_list,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="a new one, outside the system's temporary folder"
    )
    parser.add_argument("--package", default="torch-spline-conv", help="of examples/extensions")
    parser.add_argument("--arch-list", default="8.0+PTX")
    options = parser.parse_args()
    (folder := options.folder.resolve()).mkdir()
    ours, source = with_wheelmatrix(options.package, options.arch_list, folder)
    print(f"wheelmatrix, all five: {ours:.0f} s", flush=True)
    theirs = 0.0
    # These keep every core busy, as Bazel does. Each worker counts its own children.
    with ProcessPoolExecutor() as pool:
        runs = {
            python: pool.submit(with_pip, source, python, options.arch_list, folder)
            for python in PYTHONS
        }
        for python, run in runs.items():
            theirs += run.result()
            print(f"pip wheel, Python {python}: {run.result():.0f} s", flush=True)
    print(f"pip wheel takes {theirs / ours:.2f} times the CPU time")


if __name__ == "__main__":
    main()
