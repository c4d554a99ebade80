"""The files in the bundle's data folder."""

import lzma
import pickle
from pathlib import Path
from typing import Any


def save(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.compress(pickle.dumps(value, protocol=5), preset=2))


def load(path: Path) -> Any:
    return pickle.loads(lzma.decompress(path.read_bytes()))
