"""A module finds NVIDIA's wheels' libraries though nothing has loaded them, as with torch 2.5."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from wheelmatrix import cli
from wheelmatrix.axes import parse_cuda
from wheelmatrix.flags import LIBRARIES, search_paths, soname
from wheelmatrix.standalone.wheel_writer import EXECUTABLE, write_wheel

COMPILER = str(Path(os.environ["COMPILER"]).resolve())
LINK = Path("matrix/actions/link_extension.py").absolute()
# Below nvidia/, from the file lists of NVIDIA's wheels for CUDA 12.4 and 13.0.
INSTALLED = {
    "12.4": [
        "cublas/lib/libcublas.so.12",
        "cublas/lib/libcublasLt.so.12",
        "cuda_nvrtc/lib/libnvrtc-builtins.so.12.4",
        "cuda_nvrtc/lib/libnvrtc.so.12",
        "cuda_runtime/lib/libcudart.so.12",
        "cudnn/lib/libcudnn.so.9",
        "cufft/lib/libcufft.so.11",
        "curand/lib/libcurand.so.10",
        "cusolver/lib/libcusolver.so.11",
        "cusparse/lib/libcusparse.so.12",
        "nccl/lib/libnccl.so.2",
    ],
    "13.0": [
        "cu13/lib/libcublas.so.13",
        "cu13/lib/libcublasLt.so.13",
        "cu13/lib/libcudart.so.13",
        "cu13/lib/libcufft.so.12",
        "cu13/lib/libcurand.so.10",
        "cu13/lib/libcusolver.so.12",
        "cu13/lib/libcusparse.so.12",
        "cu13/lib/libnvrtc-builtins.so.13.0",
        "cu13/lib/libnvrtc.so.13",
        "cudnn/lib/libcudnn.so.9",
        "nccl/lib/libnccl.so.2",
    ],
}
OPENER = "#include <dlfcn.h>\nint opens(const char* name) { return !!dlopen(name, RTLD_NOW); }"
LOAD = """import ctypes, sys
assert ctypes.CDLL(sys.argv[1]).opens(sys.argv[2].encode())
print(*{line.split()[-1] for line in open("/proc/self/maps")}, sep="\\n")
"""


def compile_c(text, out, *flags):
    out.parent.mkdir(parents=True, exist_ok=True)
    command = [COMPILER, "-fPIC", "-xc", "-", "-nostdlib", "-o", out, *flags]
    subprocess.run(command, input=text, text=True, check=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Both majors side by side, since some of their libraries have one name."""
    site = tmp_path_factory.mktemp("site")
    files = [f"nvidia/{path}" for paths in INSTALLED.values() for path in paths]
    for path in (site / file for file in [*files, "torch/lib/libtorch.so", "driver/libcuda.so.1"]):
        text = OPENER if path.name.startswith("libnvrtc.") else ""
        compile_c(text, path, "-shared", f"-Wl,-soname,{path.name}")
    return site


def link(site, module, cuda, folder):
    """With every library that a package file may name."""
    (out := site / f"{module.replace('.', '/')}.so").parent.mkdir(parents=True, exist_ok=True)
    compile_c("void* PyInit__C(void) { return 0; }", folder / "a.o", "-c")
    needed = ["libtorch.so", *(soname(name, parse_cuda(cuda)) for name in ("cudart", *LIBRARIES))]
    job = {
        "compiler": COMPILER,
        "device_link": None,
        "flags": ["-nodefaultlibs"],
        "needed": needed,
        "objects": [["a.o", "a.o"]],
        "search_paths": search_paths(module.count("."), needed, parse_cuda(cuda)),
        "out": str(out),
    }
    (folder / "job").write_text(json.dumps(job))
    subprocess.run([sys.executable, LINK, "job"], cwd=folder, check=True)
    return out


@pytest.mark.parametrize("cuda", INSTALLED)
@pytest.mark.parametrize("module", ["_C", "demo._C", "demo.ops._C"])
def test_it_loads_those_of_its_own_major(site, tmp_path, module, cuda):
    """nvrtc opens its builtins by name, and that of 13.0 has no search path of its own."""
    library, builtins = link(site, module, cuda, tmp_path), f"libnvrtc-builtins.so.{cuda}"
    command = [sys.executable, "-I", "-S", "-c", LOAD, library, builtins]
    mapped = subprocess.check_output(command, env={"LD_LIBRARY_PATH": site / "driver"}, text=True)
    loaded = {path for path in map(Path, mapped.splitlines()) if site / "nvidia" in path.parents}
    assert loaded == {site / "nvidia" / path for path in INSTALLED[cuda]}


@pytest.mark.parametrize("cuda", INSTALLED)
@pytest.mark.parametrize("module", ["_C", "demo.ops._C"])
def test_the_strict_gate_takes_it(site, tmp_path, module, cuda, capsys):
    library = link(site, module, cuda, tmp_path)
    info, tag = "demo-1.0.dist-info", "cp311-cp311-manylinux_2_28_x86_64"
    texts = {
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files = {name: (text.encode(), EXECUTABLE) for name, text in texts.items()}
    files[str(library.relative_to(site))] = library.read_bytes(), EXECUTABLE
    write_wheel(wheel := tmp_path / f"demo-1.0-{tag}.whl", files, f"{info}/RECORD")
    assert cli.main(["verify", "--strict", str(wheel)]) == 0, capsys.readouterr().out
