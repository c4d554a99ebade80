"""catalog.json: what an index holds. Every page is made from it alone."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from wheelmatrix.errors import MatrixError

FILE = "catalog.json"
FILES = "files"
FORMAT = 2


@dataclass
class Entry:
    sha256: str
    size: int
    metadata_sha256: str
    requires_python: str
    requires_torch: str
    summary: str
    # Whether a package file chose its cells. If not, the grid's defaults did.
    is_planned: bool
    # Like "linux 13.0 2.13 3.12", or "linux 3.12" for a wheel without CUDA.
    cells: list[str] = field(default_factory=list)
    # Its Requires-Dist. Format 1 has neither this nor the device code, which the wheel then gives.
    requires: list[str] | None = None
    device_code: str = ""  # Like "sm_90 compute_90".
    # The address of its folder, if that is not the index's own.
    stored_at: str = ""


@dataclass
class TorchBuild:
    pythons: list[str]
    device_code: str  # Empty if it is not known.
    is_on_pypi: bool


@dataclass
class Catalog:
    wheels: dict[str, Entry] = field(default_factory=dict)  # By file name.
    # By project, why each cell has no wheel, for those that its package file or torch rules out.
    reasons: dict[str, dict[str, str]] = field(default_factory=dict)
    # The Pythons of each CUDA line and torch minor, like "13.0 2.13".
    rows: dict[str, list[str]] = field(default_factory=dict)
    # By platform and row, like "linux 13.0 2.13". Format 1 has none.
    torches: dict[str, TorchBuild] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Catalog":
        path = folder / FILE
        return cls.parse(path.read_bytes(), str(path)) if path.exists() else cls()

    @classmethod
    def parse(cls, data: bytes, origin: str) -> "Catalog":
        try:
            stored = json.loads(data)
            if (version := stored.pop("format")) not in (1, FORMAT):
                raise MatrixError(f"{origin} has format {version}; upgrade wheelmatrix to use it")
            entries, torches = stored.pop("wheels"), stored.pop("torches", {})
            if version == 1:
                for entry in entries.values():
                    del entry["gpus"]
            return cls(
                wheels={name: Entry(**entry) for name, entry in entries.items()},
                torches={key: TorchBuild(**build) for key, build in torches.items()},
                **stored,
            )
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise MatrixError(f"{origin} is damaged, so nothing was changed: {error}") from None

    def dump(self) -> str:
        """A line for each wheel, so that an update is a small change in git."""

        def lines(part: dict[str, object]) -> str:
            pairs = sorted(part.items())
            return ",\n".join(f"{json.dumps(k)}: {json.dumps(v, default=vars)}" for k, v in pairs)

        parts = (f'"{name}": {{\n{lines(part)}\n}}' for name, part in vars(self).items())
        return f'{{"format": {FORMAT},\n' + ",\n".join(parts) + "}\n"

    def address(self, filename: str, root: str = "") -> str:
        """`root` leads to the index's folder."""
        return (self.wheels[filename].stored_at or f"{root}{FILES}/") + quote(filename)


def shell_safe(url: str) -> str:
    """The same address, with nothing that a shell acts on inside double quotes."""
    return quote(url, safe="%/:#=[]@+,()")


def parse_files_url(text: str) -> str:
    try:
        parts = urlsplit(text)
    except ValueError as error:
        raise MatrixError(f"--files-url is not a URL: {error}") from None
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise MatrixError("--files-url must start with http:// or https://")
    if "@" in parts.netloc or "?" in text or "#" in text:
        raise MatrixError("--files-url goes into public links, so it can have no password, ? or #")
    return shell_safe(parts.geturl().rstrip("/") + "/")
