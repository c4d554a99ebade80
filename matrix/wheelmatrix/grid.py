"""The rules of the matrix: a package's cells, their statuses, and the wheels that serve them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmatrix.arch import Arch, ArchList, normalize
from wheelmatrix.axes import LINUX, WINDOWS, Platform, Python, cuda_tag, minor, python_tag
from wheelmatrix.conditions import Where
from wheelmatrix.package import Package
from wheelmatrix.recipe import Recipe
from wheelmatrix.releases import Release
from wheelmatrix.settings import PYPI, Settings
from wheelmatrix.toolchain import toolchain


class Status(Enum):
    BUILD = "build"
    EXISTS = "exists"
    PHANTOM = "phantom"
    EXCLUDED = "excluded"
    UNBUILDABLE = "unbuildable"


@dataclass(frozen=True)
class Wheel:
    """One build. An axis that it does not depend on is None."""

    package: Package
    platform: Platform
    cuda: Version | None
    torch: Version | None
    python: Python | None
    arch_list: ArchList = ()
    # Whether `python` is just the oldest that it serves, through the limited API.
    is_abi3: bool = False
    # In place of `torch`: the oldest that it serves, through the stable ABI.
    oldest_torch: Version | None = None
    # The wheels of its package's siblings, for a cell that it serves.
    siblings: tuple["Wheel", ...] = field(default=(), compare=False)

    @property
    def built_torch(self) -> Version | None:
        return self.torch or self.oldest_torch

    @property
    def recipe(self) -> Recipe | None:
        return self.package.recipe_for(Where(self.platform, self.cuda, self.built_torch))

    @property
    def worker(self) -> Platform | None:
        """The machine that has to build it, unless x86-64 Linux can."""
        if not self.package.recipe or self.platform == LINUX:
            return None
        oldest = toolchain().oldest_nvcc.get(self.platform)
        runs_nvcc = self.cuda and self.package.recipe.has_device_code
        refuses_gcc = runs_nvcc and self.cuda and oldest and self.cuda < oldest
        is_crossed = self.package.recipe.is_fast and self.platform != WINDOWS and not refuses_gcc
        waits = any(sibling.worker for sibling in self.build_siblings)
        return None if is_crossed and not waits else self.platform

    @property
    def build_siblings(self) -> list["Wheel"]:
        """Those that are build requirements too."""
        recipe = self.recipe if self.siblings else None
        names = {canonicalize_name(each.name) for each in recipe.build_requires} if recipe else ()
        return [each for each in self.siblings if canonicalize_name(each.package.name) in names]

    @property
    def requirements(self) -> list[str]:
        """What the matrix adds to its metadata."""
        torch = self.built_torch and minor(self.built_torch)
        pins = [f"torch=={torch}.*" if self.torch else f"torch>={torch}"] if torch else []
        for other in self.siblings:
            # One that serves many cells needs whichever build of the sibling is that cell's.
            has_axes = (self.cuda or not other.cuda) and (self.torch or not other.torch)
            version = other.version if has_axes else other.package.version
            pins.append(f"{other.package.name}=={version}")
        return pins

    @property
    def is_own_build(self) -> bool:
        return bool(self.worker or (self.package.recipe and not self.package.recipe.is_fast))

    @property
    def description(self) -> str:
        axes = {"CUDA": self.cuda, "torch": self.built_torch, "Python": self.python}
        cell = [str(self.platform), *(f"{name} {value}" for name, value in axes.items() if value)]
        return f"{self.package.name} {self.package.version} for {', '.join(cell)}"

    @property
    def local_version(self) -> str:
        torch = f"torch{minor(self.torch)}" if self.torch else ""
        return f"{cuda_tag(self.cuda)}{torch}" if self.cuda else ""

    @property
    def version(self) -> Version:
        return Version(f"{self.package.version}+{self.local_version}".rstrip("+"))

    @property
    def python_tag(self) -> str:
        return python_tag(self.python) if self.python else "py3"

    @property
    def abi_tag(self) -> str:
        return "abi3" if self.is_abi3 else self.python.abi if self.python else "none"

    @property
    def distribution(self) -> str:
        return canonicalize_name(self.package.name).replace("-", "_")

    @property
    def filename(self) -> str:
        tags = f"{self.python_tag}-{self.abi_tag}-{self.platform.wheel_tag}"
        return f"{self.distribution}-{self.version}-{tags}.whl"

    @property
    def target(self) -> str:
        """The name of its py_wheel."""
        python = self.abi_tag if self.python else ""
        parts = self.distribution, self.local_version, python, self.platform.bazel_name
        return "_".join(part for part in parts if part)


@dataclass(frozen=True)
class Cell:
    """What a user has. A package without CUDA has no CUDA or torch axis."""

    package: Package
    platform: Platform
    cuda: Version | None
    torch: Version | None
    python: Python
    status: Status = Status.BUILD
    reason: str | None = None
    # None for a phantom or an excluded cell.
    wheel: Wheel | None = None

    @property
    def axes(self) -> tuple[object, ...]:
        return self.platform, self.cuda, self.torch, self.python

    def __str__(self) -> str:
        stack = f"CUDA {self.cuda}, torch {self.torch}, " if self.cuda else ""
        return f"{stack}Python {self.python}"


def expand(package: Package, settings: Settings) -> list[Cell]:
    """Every cell of the package's platforms, in order of platform, CUDA, torch and Python."""
    cells = []
    siblings = [(each, {c.axes: c for c in expand(each, settings)}) for each in package.siblings]
    for platform in package.platforms:
        judged = [_judge(cell, settings) for cell in _cells(package, platform, settings)]
        for sibling, theirs in siblings:
            judged = [_with_sibling(cell, sibling, theirs) for cell in judged]
        judged = [_check_buildable(cell, settings) for cell in _use_stable_abis(judged, settings)]
        cells += _explain_phantoms(_share_wheels(judged))
    return cells


def wheels_to_build(cells: Iterable[Cell]) -> list[Wheel]:
    return list(dict.fromkeys(c.wheel for c in cells if c.wheel and c.status is Status.BUILD))


def _cells(package: Package, platform: Platform, settings: Settings) -> Iterator[Cell]:
    if not package.has_cuda:
        yield from (Cell(package, platform, None, None, python) for python in settings.pythons)
        return
    for (cuda, torch), pythons in settings.rows.items():
        yield from (Cell(package, platform, cuda, torch, python) for python in pythons)


def _judge(cell: Cell, settings: Settings) -> Cell:
    """Leave the cell out, or give it a wheel with the arch list that it alone would need."""
    package, platform = cell.package, cell.platform
    arches: ArchList = ()
    if cell.cuda and cell.torch:
        release = Release(cell.cuda, cell.torch)
        if cell.python not in settings.releases[release][platform]:
            return replace(cell, status=Status.PHANTOM)
        if not (arches := settings.policy.arch_list(platform, cell.cuda, cell.torch)):
            table = "arch_policy_aarch64" if platform.is_arm else "arch_policy"
            return _excluded(cell, f"CUDA {cell.cuda} is absent from {table}")
        if reason := package.why_not(release, platform):
            return _excluded(cell, reason)
        overrides = package.arm_arch_lists if platform.is_arm else package.x86_arch_lists
        arches = overrides.get(cell.cuda, arches)
        arches = settings.trial_arch_lists.get(canonicalize_name(package.name), arches)
        if recipe := package.recipe_for(Where(platform, *release)):
            arches = arches if recipe.has_device_code else ()
            if recipe.is_fast and not recipe.extensions:
                return _excluded(cell, "each of its extensions has an `if` that leaves it out")
            for extension in (each for each in recipe.extensions if each.arch_list):
                if not extension.arches(arches, settings.policy.compilable.get(cell.cuda, ())):
                    return _excluded(cell, f"CUDA {cell.cuda} has no sm of {extension.name}'s list")
    if package.pythons and cell.python not in package.pythons:
        return _excluded(cell, f"build_matrix.python does not list {cell.python}")
    if package.stable_abi.python and cell.python < package.stable_abi.python:
        return _excluded(cell, f"stable_abi.python is {package.stable_abi.python}")
    if cell.python.is_free_threaded and package.uses_limited_api:
        return _excluded(cell, "it defines Py_LIMITED_API, which a free-threaded Python refuses")

    torch = cell.torch if package.links_torch else None
    python = cell.python if package.links_python else None
    return replace(
        cell, wheel=Wheel(package, platform, cell.cuda, torch, python, normalize(arches))
    )


def _with_sibling(cell: Cell, sibling: Package, theirs: dict[tuple[object, ...], Cell]) -> Cell:
    recipe = cell.wheel and cell.package.recipe_for(Where(cell.platform, cell.cuda, cell.torch))
    if not (cell.wheel and recipe and canonicalize_name(sibling.name) in recipe.siblings):
        return cell
    other = theirs.get(cell.axes if sibling.has_cuda else (cell.platform, None, None, cell.python))
    if not (other and other.wheel and other.status is Status.BUILD):
        return _excluded(cell, f"its sibling {sibling.name} has no wheel for the cell")
    return replace(cell, wheel=replace(cell.wheel, siblings=(*cell.wheel.siblings, other.wheel)))


def _use_stable_abis(cells: list[Cell], settings: Settings) -> Iterator[Cell]:
    """One wheel for a CUDA line's torches, and for the Pythons that have the GIL.

    It is built for the oldest of each, which is the one that the gate holds it to.
    """
    served = [cell for cell in cells if cell.wheel]
    pythons = [cell.python for cell in served if not cell.python.is_free_threaded]
    oldest: dict[Version | None, Version] = {}
    for cell in served:
        if cell.torch and not _why_no_torch(cell, settings):
            oldest.setdefault(cell.cuda, cell.torch)
    for cell in cells:
        wheel, promise = cell.wheel, cell.package.stable_abi
        if wheel and promise.python and not cell.python.is_free_threaded:
            wheel = replace(wheel, python=min(pythons), is_abi3=True)
        if wheel and promise.torch:
            wheel = replace(wheel, torch=None, oldest_torch=oldest.get(cell.cuda))
        yield replace(cell, wheel=wheel)


def _check_buildable(cell: Cell, settings: Settings) -> Cell:
    reason = cell.wheel and _why_unbuildable(cell, cell.wheel, settings)
    return replace(cell, status=Status.UNBUILDABLE, reason=reason) if reason else cell


def _why_unbuildable(cell: Cell, wheel: Wheel, settings: Settings) -> str | None:
    package, tools = cell.package, toolchain()
    if cell.platform == WINDOWS and package.links_torch and not package.recipe:
        return "linking torch on Windows needs MSVC, and so a `source` for a worker to build"
    if wheel.python and not tools.has_headers(wheel.python, cell.platform):
        return f"the build has no headers of Python {wheel.python}"
    if package.recipe and cell.cuda and cell.cuda not in tools.cudas:
        return f"the build has no nvcc {cell.cuda}"
    if wheel.oldest_torch and cell.torch and cell.torch >= wheel.oldest_torch:
        return None
    return _why_no_torch(cell, settings)


def _why_no_torch(cell: Cell, settings: Settings) -> str | None:
    if cell.package.links_torch and cell.torch and settings.torch_index == PYPI:
        cuda = settings.builds.cuda_on_pypi(cell.platform, cell.torch)
        if cuda != cell.cuda:
            has = f"only for CUDA {cuda}" if cuda else "for no CUDA line of the grid"
            return f"the torch index is PyPI, which has torch {minor(cell.torch)} {has}"
    return None


def _excluded(cell: Cell, reason: str) -> Cell:
    return replace(cell, status=Status.EXCLUDED, reason=reason, wheel=None)


def _share_wheels(cells: list[Cell]) -> list[Cell]:
    """A wheel that serves several cells carries the union of their arch lists."""
    unions: defaultdict[str, set[Arch]] = defaultdict(set)
    for cell in cells:
        if cell.wheel:
            unions[cell.wheel.filename].update(cell.wheel.arch_list)
    return [
        replace(cell, wheel=replace(cell.wheel, arch_list=normalize(unions[cell.wheel.filename])))
        if cell.wheel
        else cell
        for cell in cells
    ]


def _explain_phantoms(cells: list[Cell]) -> list[Cell]:
    served = [cell for cell in cells if cell.wheel]
    real = served or [cell for cell in cells if cell.status is not Status.PHANTOM]

    def explain(phantom: Cell) -> Cell:
        reason = f"torch never shipped {phantom} for {phantom.platform}"
        if real:
            nearest = min(real, key=lambda cell: _distance(phantom, cell))
            reason += f"; the nearest real cell is {nearest}"
        return replace(phantom, reason=reason)

    return [explain(cell) if cell.status is Status.PHANTOM else cell for cell in cells]


def _distance(a: Cell, b: Cell) -> tuple[int, int, int, int]:
    """Fewest changes first. Then keep torch, which code depends on most, and then Python."""

    def gap(x: Version | None, y: Version | None) -> int:
        return abs(10 * (x.major - y.major) + x.minor - y.minor) if x and y else 0

    other_abi = a.python.is_free_threaded != b.python.is_free_threaded
    gaps = gap(a.torch, b.torch), 2 * gap(a.python, b.python) + other_abi, gap(a.cuda, b.cuda)
    return sum(map(bool, gaps)), *gaps
