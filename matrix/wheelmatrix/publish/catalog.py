"""catalog.json: what an index holds. Every page is made from it alone."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from wheelmatrix.errors import MatrixError
from wheelmatrix.gpus import Coverage

FILE = "catalog.json"
FORMAT = 1


@dataclass
class Entry:
    sha256: str
    size: int
    metadata_sha256: str
    requires_python: str
    requires_torch: str
    summary: str
    gpus: Coverage  # In the order to show them.
    # Whether a package file chose its cells. If not, the grid's defaults did.
    is_planned: bool
    # Like "linux 13.0 2.13 3.12", or "linux 3.12" for a wheel without CUDA.
    cells: list[str] = field(default_factory=list)


@dataclass
class Catalog:
    wheels: dict[str, Entry] = field(default_factory=dict)  # By file name.
    # By project, why each cell has no wheel, for those that its package file or torch rules out.
    reasons: dict[str, dict[str, str]] = field(default_factory=dict)
    # The Pythons of each CUDA line and torch minor, like "13.0 2.13".
    rows: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Catalog":
        path = folder / FILE
        if not path.exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes())
            if (version := stored.pop("format")) != FORMAT:
                raise MatrixError(f"{path} has format {version}; upgrade wheelmatrix to change it")
            wheels = {name: Entry(**entry) for name, entry in stored.pop("wheels").items()}
            return cls(wheels, **stored)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise MatrixError(f"{path} is damaged, so nothing was changed: {error}") from None

    def dump(self) -> str:
        parts = {name: dict(sorted(part.items())) for name, part in asdict(self).items()}
        return json.dumps({"format": FORMAT, **parts}, indent=1) + "\n"
