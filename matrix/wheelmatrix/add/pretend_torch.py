"""A torch for setup.py to import: a CUDA build with a GPU and a toolkit, which compiles nothing."""

import importlib
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import setuptools
from packaging.version import Version
from setuptools.command.build_ext import build_ext

from wheelmatrix.add.dummies import Dummies
from wheelmatrix.standalone import show_gpu

# The source has its submodules, and no build could repeat a download.
_GIT = """#!/bin/sh
case $1 in
  submodule) exit ;;
  clone)
    for word; do case $word in *://*) echo "$word" >>"${0%/*}/../clones" ;; esac; done
    exec mkdir -p "${word##*://*/}" ;;
esac
"""


class BuildExtension(build_ext):  # type: ignore[misc]
    no_python_abi_suffix = False

    @classmethod
    def with_options(cls, **options: Any) -> type:
        return type(cls.__name__, (cls,), {**options, "__module__": cls.__module__})


def _extension(kind: str) -> Any:
    def make(name: str, sources: Any, *arguments: Any, **options: Any) -> Any:
        has_dlink = options.pop("dlink", False) | bool(options.pop("dlink_libraries", ()))
        extension = setuptools.Extension(name, list(map(os.fspath, sources)), *arguments, **options)
        extension.torch_kind, extension.has_dlink = kind, has_dlink
        return extension

    return make


class _TorchVersion(str):
    """Compares as a version, with text or tuples."""

    def _against(self, other: Any) -> int:
        own = Version(Version(self).public)
        theirs = Version(".".join(map(str, other)) if isinstance(other, tuple) else str(other))
        return (own > theirs) - (own < theirs)

    def __lt__(self, other: Any) -> bool:
        return self._against(other) < 0

    def __le__(self, other: Any) -> bool:
        return self._against(other) <= 0

    def __gt__(self, other: Any) -> bool:
        return self._against(other) > 0

    def __ge__(self, other: Any) -> bool:
        return self._against(other) >= 0


def _write_toolkit(home: Path, cuda: str) -> None:
    for folder in ("bin", "include", "lib64"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    # Some take the release from the fourth line.
    lines = "nvcc: NVIDIA (R) Cuda compiler driver", "Copyright", "Built on"
    banner = "\n".join([*lines, f"Cuda compilation tools, release {cuda}, V{cuda}.0", "Build"])
    (home / "bin/nvcc").write_text(f"#!/bin/sh\necho '{banner}'\n")
    (home / "bin/nvcc").chmod(0o755)
    if git := shutil.which("git"):
        (home / "bin/git").write_text(f'{_GIT}exec {shlex.quote(git)} "$@"\n')
        (home / "bin/git").chmod(0o755)
    os.environ["PATH"] = f"{home / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}"
    os.environ["CUDA_HOME"] = os.environ["CUDA_PATH"] = str(home)


def _gpu(sm: str, when_asked: Callable[[], object]) -> dict[str, Any]:
    def telling(answer: Callable[..., object]) -> Callable[..., object]:
        def tell(*arguments: object, **options: object) -> object:
            when_asked()
            return answer(*arguments, **options)

        return tell

    answers = show_gpu.answers(*map(int, sm.split(".")))
    return answers | {name: telling(each) for name, each in answers.items() if "get_" in name}


def _modules(home: Path, torch: str, cuda: str, gpu: dict[str, Any]) -> dict[str, dict[str, Any]]:
    version = _TorchVersion(f"{torch}+cu{cuda.replace('.', '')}")
    return {
        "torch": {
            "__version__": version,
            "__file__": str(home / "torch/__init__.py"),
            "compiled_with_cxx11_abi": lambda: True,
            "has_cuda": True,
        },
        "torch._C": {"_GLIBCXX_USE_CXX11_ABI": True},
        "torch.__config__": dict.fromkeys(
            ["parallel_info", "show"], lambda: "ATen parallel backend: OpenMP"
        ),
        "torch.backends": {},
        "torch.backends.cuda": {"is_built": lambda: True},
        "torch.backends.mps": dict.fromkeys(["is_available", "is_built"], lambda: False),
        "torch.backends.openmp": {"is_available": lambda: True},
        "torch.cuda": {**gpu, "get_arch_list": lambda: ["sm_80", "sm_90"]},
        "torch.torch_version": {"TorchVersion": _TorchVersion},
        "torch.utils": {},
        "torch.utils.cpp_extension": {
            **dict.fromkeys(["CUDNN_HOME", "HIP_HOME", "ROCM_HOME", "ROCM_VERSION", "SYCL_HOME"]),
            **dict.fromkeys(["IS_HIP_EXTENSION", "IS_MACOS", "IS_WINDOWS"], False),
            **dict.fromkeys(
                ["include_paths", "library_paths", "_get_cuda_arch_flags"], lambda *_, **__: []
            ),
            "BuildExtension": BuildExtension,
            "COMMON_NVCC_FLAGS": [],
            "CUDA_HOME": str(home),
            "CUDAExtension": _extension("cuda"),
            "CppExtension": _extension("cpp"),
            "is_ninja_available": lambda: True,
        },
        "torch.version": {
            "__version__": version,
            "cuda": cuda,
            "debug": False,
            "hip": None,
            "xpu": None,
        },
    }


def install(
    home: Path, torch: str, cuda: str, gpu: str, when_asked: Callable[[], object]
) -> Dummies:
    _write_toolkit(home, cuda)
    known = _modules(home, torch, cuda, _gpu(gpu, when_asked))
    sys.meta_path.insert(0, dummies := Dummies(known))
    for name in known:
        importlib.import_module(name)
    return dummies
