"""CPU time for five Pythons, and for three torches too: wheelmatrix against a `pip wheel` for each.

Both use the same GCC, nvcc, torch and arch list. Downloads are left out. pip does the same work for
every Python, so it is timed for one of them with each torch. Needs wheelmatrix[import] and uv.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml
from packaging.version import Version

from tools.bootstrap.workspace import ROOT
from wheelmatrix.add import Request, add
from wheelmatrix.axes import LINUX, Python
from wheelmatrix.building import tools
from wheelmatrix.releases import Release
from wheelmatrix.settings import read_settings

PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
CUDA = Version("13.0")
EXAMPLE = ROOT / "examples/farm"


def cpu_seconds(*command: str | Path, cwd: Path, **environment: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, errors="replace"
    )
    if result.returncode:
        sys.exit(f"{command[0]} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


class Module:
    """A Bazel module for the packages."""

    def __init__(self, folder: Path, torches: list[str], arch_list: str) -> None:
        self._root, self._output = folder / "module", folder / "output"
        self._torches, self._arch_list = torches, arch_list
        (self._root / "wheels").mkdir(parents=True)
        for name in (".bazelrc", "wheels/BUILD.bazel", "wheels/_defaults.yml"):
            shutil.copy(EXAMPLE / name, self._root / name)
        manifest = (EXAMPLE / "MODULE.bazel").read_text()
        (self._root / "MODULE.bazel").write_text(manifest.replace('"../.."', repr(str(ROOT))))

    def add(self, origin: str) -> str:
        """Returns its name, as its targets have it."""
        packages = self._root / "wheels"
        request = Request(origin, packages, Release(CUDA, Version(self._torches[-1])))
        path = add(request, read_settings(packages)).path
        matrix = {"cuda": str(CUDA), "torch": self._torches, "python": PYTHONS}
        keys = yaml.safe_load(path.read_text())
        path.write_text(
            yaml.safe_dump(keys | {"arch_list": self._arch_list, "build_matrix": matrix})
        )
        return path.parent.name.replace("-", "_")

    def build(self, name: str, torches: list[str]) -> float:
        stems = (f"//wheels:{name}_cu130torch{torch.rpartition('.')[0]}" for torch in torches)
        targets = [
            f"{s}_cp{python.replace('.', '')}_linux_x86_64" for s in stems for python in PYTHONS
        ]
        # With --batch there is no server, so all that Bazel does is counted.
        bazel: list[str | Path] = [ROOT / "bazelw", "--batch", "--nohome_rc"]
        bazel += [f"--output_base={self._output}", "build", *targets]
        cpu_seconds(*bazel, "--nobuild", cwd=self._root)
        return cpu_seconds(*bazel, cwd=self._root)

    def source(self, name: str) -> Path:
        return next(self._output.glob(f"external/*_source_{name}/source"))


def make_venv(venv: Path, torch: str) -> None:
    python = tools.interpreter(tools.python(LINUX, Python(12)))
    cpu_seconds("uv", "venv", f"--python={python}", venv, cwd=venv.parent)
    wanted = f"torch=={torch}", "ninja", "numpy", "pip", "setuptools<82"
    cpu_seconds("uv", "pip", "install", f"--python={venv}", *wanted, cwd=venv)
    cpu_seconds(venv / "bin/python", "-c", "import torch.utils.cpp_extension", cwd=venv)


def with_pip(source: Path, venv: Path, arch_list: str) -> float:
    gcc = tools.compiler(LINUX, CUDA) / "bin/x86_64-conda-linux-gnu-"
    return cpu_seconds(
        *(venv / "bin/pip", "wheel", "--no-build-isolation", "--no-deps", "--no-cache-dir", "."),
        cwd=shutil.copytree(source, venv / source.parent.name),
        CC=f"{gcc}gcc",
        CXX=f"{gcc}g++",
        CUDA_HOME=str(tools.toolkit(LINUX, CUDA)),
        FORCE_CUDA="1",
        MAX_JOBS="1",
        PATH=f"{venv}/bin:{os.environ['PATH']}",
        TORCH_CUDA_ARCH_LIST=arch_list,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="a new one, outside the system's temporary folder"
    )
    parser.add_argument("origins", nargs="+", metavar="SOURCE", help="as for `wheelmatrix add`")
    parser.add_argument("--torch", default="2.11.0,2.12.1,2.13.0", help="PyPI's, of CUDA 13.0")
    parser.add_argument("--arch-list", default="8.0;8.6;9.0+PTX")
    options = parser.parse_args()
    (folder := options.folder.resolve()).mkdir()
    torches = options.torch.split(",")
    module = Module(folder, torches, options.arch_list)
    for torch in torches:
        make_venv(folder / torch, torch)
    for name in [module.add(origin) for origin in options.origins]:
        ours = [module.build(name, torches[:1])]
        ours.append(ours[0] + module.build(name, torches) if torches[1:] else ours[0])
        # These keep every core busy, as Bazel does. Each worker counts its own children.
        with ProcessPoolExecutor() as pool:
            source, arch_list = module.source(name), options.arch_list
            runs = [pool.submit(with_pip, source, folder / torch, arch_list) for torch in torches]
            theirs = [len(PYTHONS) * run.result() for run in runs]
        for count, own in dict(zip((1, len(torches)), ours, strict=True)).items():
            pips = sum(theirs[:count])
            ratio = f"{pips:.0f} s for pip, {own:.0f} s for wheelmatrix: {pips / own:.1f}x"
            print(f"{name}, {count} torch x {len(PYTHONS)} Pythons: {ratio}", flush=True)


if __name__ == "__main__":
    main()
