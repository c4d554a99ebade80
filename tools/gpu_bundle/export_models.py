"""Hollows one model of benchmarks/models.py. It runs in the exporter's environment.

Usage: export_models.py NAME EXPORTS OUTPUT, where EXPORTS is a folder as for benchmarks/compare.py.
"""

import sys
from pathlib import Path

from benchmarks import export, models
from tools.gpu_bundle import hollow_model


def main(name: str, exports: Path, output: Path) -> None:
    paths = {kind: exports / f"{name}.{kind}.pte" for kind in ("portable", "xnnpack")}
    if missing := [f".{kind}.pte" for kind, path in paths.items() if not path.exists()]:
        export.export(exports / name, missing)
    module, inputs = export.make(models.HEADLINE[name])
    files = {kind: path.read_bytes() for kind, path in paths.items()}
    hollow_model.write(module, list(inputs), files, output / name)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
