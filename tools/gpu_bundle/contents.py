"""Fills the bundle's data folder. What takes long is kept in a cache, under what it depends on."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import program_generated
import torch

from benchmarks.models import HEADLINE
from tools.gpu_bundle import llama, record
from tools.gpu_bundle.check import storage
from tools.gpu_bundle.check.records import Llama

ROOT = Path(__file__).parents[2]

_LLAMA_3_2_1B = Llama(
    layers=16, width=2048, hidden=8192, heads=32, key_heads=8, vocabulary=128256, context=2048
)
LLAMAS = {
    "llama_1b": _LLAMA_3_2_1B,
    # With no rounding to amplify a last bit, these can be held to float32's tolerance.
    "llama_1b_unrounded": replace(
        _LLAMA_3_2_1B, layers=2, vocabulary=4099, rounds_activations=False
    ),
    "smollm2_unrounded": Llama(4, 576, 1536, 9, 3, 4096, 2048, rounds_activations=False),
}


def _cached(cache: Path, name: str, sources: Iterable[str], fill: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(torch.__version__.encode())
    for path in sorted(path for pattern in sources for path in ROOT.glob(pattern)):
        digest.update(path.read_bytes())
    folder = cache / f"{name}-{digest.hexdigest()[:12]}"
    if not (folder / ".complete").exists():
        print(f"Making {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fill(folder)
        (folder / ".complete").touch()
    return folder


def _run(*command: str | Path, imports: Iterable[Path] = ()) -> None:
    """Without this program's packages, which are of other versions."""
    path = os.pathsep.join(map(str, imports))
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": path})


def _install_exporter(folder: Path) -> None:
    _run(sys.executable, "-m", "venv", folder)
    _run(folder / "bin" / "pip", "install", "-q", "-r", ROOT / "benchmarks" / "requirements.txt")


def add_models(data: Path, cache: Path, python: Path | None) -> None:
    def hollow(name: str, folder: Path) -> None:
        requirements = ["benchmarks/requirements.txt"]
        exporter = (
            python or _cached(cache, "exporter", requirements, _install_exporter) / "bin/python"
        )
        imports = ROOT, Path(program_generated.__file__).parent
        _run(exporter, "-m", "tools.gpu_bundle.export_models", name, cache, folder, imports=imports)

    sources = ["benchmarks/[em]*.py", "tools/gpu_bundle/hollow_model.py"]
    sources += [f"tools/gpu_bundle/check/{name}.py" for name in ("hollow", "records", "storage")]
    for name in HEADLINE:
        for path in _cached(cache, name, sources, partial(hollow, name)).glob(f"{name}.*"):
            shutil.copy(path, data)


def add_everything(data: Path, cache: Path, python: Path | None) -> None:
    def record_calls(folder: Path) -> None:
        storage.save(folder / "operators.calls", record.operators())
        storage.save(folder / "graphs.calls", list(record.random_graphs(100)))

    add_models(data, cache, python)
    sources = ["tests/operators/**/*.py", "tools/gpu_bundle/record.py"]
    sources += [f"tools/gpu_bundle/check/{name}.py" for name in ("records", "storage")]
    for path in _cached(cache, "calls", sources, record_calls).glob("*.calls"):
        shutil.copy(path, data)
    for name, shape in LLAMAS.items():
        llama.write(shape, data / name)
    storage.save(data / "masks", list(record.masks()))
