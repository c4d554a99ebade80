"""Which cells of the grid each published wheel serves."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelmatrix.axes import PLATFORMS, Platform, Python, admits, minor
from wheelmatrix.gpus import DeviceCode
from wheelmatrix.grid import Cell, Status
from wheelmatrix.package import Package
from wheelmatrix.publish.catalog import Catalog, Entry, TorchBuild
from wheelmatrix.publish.needs import needs_of
from wheelmatrix.settings import Settings
from wheelmatrix.wheel_name import WheelName, platform_of


def _key(cell: Cell) -> str:
    stack = f" {cell.cuda} {minor(cell.torch)}" if cell.torch else ""
    return f"{cell.platform}{stack} {cell.python}"


@cache
def _admits(required: str, version: Version | None) -> bool:
    return version is None or admits(SpecifierSet(required), minor(version))


class _Grid:
    """A package's cells, by the build that they need, so that no wheel looks through them all."""

    def __init__(self, cells: list[Cell]) -> None:
        self.reasons = {_key(cell): cell.reason for cell in cells if cell.reason}
        self._own: defaultdict[object, list[Cell]] = defaultdict(list)
        self._borrowing: defaultdict[object, list[Cell]] = defaultdict(list)
        self._runs: dict[object, bool] = {}
        lines: defaultdict[object, set[Version]] = defaultdict(set)
        for cell in cells:
            if wheel := cell.wheel:
                build = cell.platform, wheel.cuda, wheel.torch and minor(wheel.torch)
                self._own[build].append(cell)
                if cell.cuda:
                    lines[cell.platform, cell.python, cell.cuda.major].add(cell.cuda)
        for cell in cells:
            if cell.status is Status.EXCLUDED and cell.cuda:
                built = lines[cell.platform, cell.python, cell.cuda.major]
                if built and cell.cuda not in built:
                    nearest = max((line for line in built if line < cell.cuda), default=min(built))
                    self._borrowing[cell.platform, nearest, None].append(cell)

    def _runs_on(self, name: WheelName, platform: Platform, python: Python) -> bool:
        if (key := (name.tags, platform, python)) not in self._runs:
            self._runs[key] = name.runs_on(platform, python)
        return self._runs[key]

    def served(self, name: WheelName, entry: Entry, platform: Platform) -> list[str]:
        build = platform, name.cuda, name.torch
        cells = self._own[build]
        # Code loads on any driver of its CUDA major, so without torch the minor need not match.
        if self._borrowing[build] and "torch" not in needs_of(entry, platform.name):
            cells = cells + self._borrowing[build]
        pythons = {
            python
            for python in {cell.python for cell in cells}
            if _admits(entry.requires_python, python) and self._runs_on(name, platform, python)
        }
        return [
            _key(cell)
            for cell in cells
            if cell.python in pythons and _admits(entry.requires_torch, cell.torch)
        ]


def _record_torches(catalog: Catalog, settings: Settings) -> None:
    for release, pythons in settings.rows.items():
        row = f"{release.cuda} {minor(release.torch)}"
        catalog.rows[row] = list(map(str, pythons))
        for platform, shipped in settings.releases[release].items():
            if own := [str(python) for python in pythons if python in shipped]:
                code = DeviceCode.of_list(settings.builds.arch_list(platform, *release))
                is_on_pypi = settings.builds.cuda_on_pypi(platform, release.torch) == release.cuda
                catalog.torches[f"{platform} {row}"] = TorchBuild(own, str(code), is_on_pypi)


def place(catalog: Catalog, packages: Sequence[Package], settings: Settings) -> None:
    """Adds to each wheel's cells, so that a new torch gets the old wheels that suit it.

    Nothing is taken away, since users' requirements may name any channel that once had a wheel.
    """
    _record_torches(catalog, settings)
    grids: dict[object, _Grid] = {}
    package_of: dict[str, Package | None] = {}
    for name in sorted(map(WheelName.parse, catalog.wheels), key=lambda name: name.version):
        if name.project not in package_of:
            package_of[name.project] = name.package_among(packages)
        entry, package = catalog.wheels[name.filename], package_of[name.project]
        if package and package.version != Version(name.version.public):
            package = None
        if entry.is_planned and not package:
            continue
        # Without a package file, the grid is the same for every project of a kind.
        kind = package and name.project, bool(name.cuda), bool(name.torch)
        if kind not in grids:
            grids[kind] = _Grid(name.grid(package, settings))
        own = PLATFORMS if "any" in name.platform_tags else map(platform_of, name.platform_tags)
        served = (grids[kind].served(name, entry, platform) for platform in set(own) if platform)
        entry.cells = sorted(set(entry.cells).union(*served))
        catalog.reasons[name.project] = grids[kind].reasons | {
            platform.name: f"{name.project} is not built for {platform}"
            for platform in PLATFORMS
            if package and platform not in package.platforms
        }
