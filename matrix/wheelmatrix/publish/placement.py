"""Which cells of the grid each published wheel serves."""

from collections.abc import Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelmatrix.axes import PLATFORMS, admits, minor
from wheelmatrix.grid import Cell
from wheelmatrix.package import Package
from wheelmatrix.publish.catalog import Catalog, Entry
from wheelmatrix.settings import Settings
from wheelmatrix.wheel_name import WheelName


def _key(cell: Cell) -> str:
    stack = f" {cell.cuda} {minor(cell.torch)}" if cell.torch else ""
    return f"{cell.platform}{stack} {cell.python}"


def _served(name: WheelName, entry: Entry, grid: list[Cell]) -> list[str]:
    def admitted(required: str, versions: set[Version | None]) -> set[Version | None]:
        return {v for v in versions if v is None or admits(SpecifierSet(required), minor(v))}

    torches = admitted(entry.requires_torch, {cell.torch for cell in grid})
    pythons = admitted(entry.requires_python, {cell.python for cell in grid})
    return [
        _key(cell)
        for cell in grid
        if name.is_for(cell)
        and cell.torch in torches
        and cell.python in pythons
        and name.runs_on(cell.platform, cell.python)
    ]


def place(catalog: Catalog, packages: Sequence[Package], settings: Settings) -> None:
    """Adds to each wheel's cells, so that a new torch gets the old wheels that suit it.

    Nothing is taken away, since users' requirements may name any channel that once had a wheel.
    """
    for (cuda, torch), pythons in settings.rows.items():
        catalog.rows[f"{cuda} {minor(torch)}"] = list(map(str, pythons))
    grids: dict[object, list[Cell]] = {}
    for name in sorted(map(WheelName.parse, catalog.wheels), key=lambda name: name.version):
        entry, package = catalog.wheels[name.filename], name.package_among(packages)
        if package and package.version != Version(name.version.public):
            package = None
        if entry.is_planned and not package:
            continue
        kind = name.project, bool(package), bool(name.cuda), bool(name.torch)
        grid = grids[kind] = grids.get(kind) or name.grid(package, settings)
        entry.cells = sorted({*entry.cells, *_served(name, entry, grid)})
        reasons = {_key(cell): cell.reason for cell in grid if cell.reason}
        for platform in PLATFORMS:
            if package and platform not in package.platforms:
                reasons[platform.name] = f"{name.project} is not built for {platform}"
        catalog.reasons[name.project] = reasons
