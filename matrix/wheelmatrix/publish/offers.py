"""What to install, for someone who wants a project on some machine.

An offer names our wheels by address. An installer that is given a second index instead would take
a higher version from PyPI, and uv would stop at a host that answers 403 for a project it lacks.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelmatrix.axes import PLATFORMS, admits, cuda_tag, parse_python
from wheelmatrix.publish.catalog import Catalog, shell_safe
from wheelmatrix.publish.needs import needs_of
from wheelmatrix.toolchain import toolchain
from wheelmatrix.wheel_name import WheelName

# These refuse a torch of another CUDA line, so they must come from the index that torch does.
_WITH_TORCH = "torchaudio", "torchvision"


class Choice(NamedTuple):
    platform: str
    cuda: str
    torch: str
    python: str


@dataclass(frozen=True)
class Offer:
    # The project's wheel, and then those of this index that it needs.
    wheels: tuple[WheelName, ...]
    # Requirements for PyTorch's index, torch's own first. Empty if the wheels need no torch.
    torch: tuple[str, ...]


class NoWheelError(Exception):
    """Its text says why."""


def torch_index(cuda: str) -> str:
    return f"{toolchain().pytorch_index}/{cuda_tag(Version(cuda))}"


def _requirement(name: str, versions: SpecifierSet) -> str:
    # === takes any text, which a command must not get.
    return name + ",".join(sorted(str(each) for each in versions if each.operator != "==="))


@cache
def _torch_requirement(torch: str, versions: SpecifierSet) -> str | None:
    """For the patches of that minor which `versions` admits, if there are any."""
    if not admits(versions, Version(torch)):
        return None
    if all(versions.contains(f"{torch}.{patch}") for patch in range(10)):
        versions = SpecifierSet()
    return _requirement("torch", versions & f"=={torch}.*")


class Offers:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        rows = [row.split() for row in catalog.rows]
        self.axes = {
            "platform": [platform.name for platform in PLATFORMS],
            "cuda": sorted({cuda for cuda, _ in rows}, key=Version),
            "torch": sorted({torch for _, torch in rows}, key=Version),
            "python": sorted(set().union(*catalog.rows.values()), key=parse_python),
        }
        # By project, and then by a choice in which the axes that do not matter are empty.
        self._serving: dict[str, defaultdict[Choice, set[WheelName]]] = {}
        self._with_cuda: set[str] = set()
        for filename, entry in sorted(catalog.wheels.items()):
            name = WheelName.parse(filename)
            serving = self._serving.setdefault(name.project, defaultdict(set))
            if name.cuda:
                self._with_cuda.add(name.project)
            for platform, *row, python in map(str.split, entry.cells):
                cuda, torch = row or ("", "")
                if not name.torch and "torch" not in needs_of(entry, platform, python):
                    torch = ""
                serving[Choice(platform, cuda, torch, python)].add(name)

    @property
    def projects(self) -> list[str]:
        return sorted(self._serving)

    def choices(self) -> list[Choice]:
        return list(map(Choice._make, itertools.product(*self.axes.values())))

    def link(self, wheel: WheelName, root: str = "") -> str:
        """Its address with its hash, which installers check. It is safe inside double quotes."""
        digest = self._catalog.wheels[wheel.filename].sha256
        return shell_safe(f"{self._catalog.address(wheel.filename, root)}#sha256={digest}")

    def offer(self, project: str, choice: Choice) -> Offer:
        """The newest wheel whose needs can be met. Raises NoWheelError."""
        refusals = []
        for wheel in self._candidates(project, choice):
            try:
                return self._with_needs(wheel, choice)
            except NoWheelError as error:
                refusals.append(str(error))
        raise NoWheelError(refusals[0] if refusals else self._why_not(project, choice))

    def why_no_torch(self, choice: Choice) -> str | None:
        platform, cuda, torch, python = choice
        rows, builds = self._catalog.rows, self._catalog.torches
        if not (pythons := rows.get(f"{cuda} {torch}")):
            lines = ", ".join(line for line in self.axes["cuda"] if f"{line} {torch}" in rows)
            if not lines:
                return f"this index has nothing for torch {torch}"
            return f"torch {torch} was never shipped for CUDA {cuda}, only for {lines}"
        if python not in pythons:
            only = ", ".join(pythons)
            return f"torch {torch} was never shipped for Python {python}, only for {only}"
        # A row that left the table before builds were recorded has none, on any platform.
        if any(f"{other} {cuda} {torch}" in builds for other in self.axes["platform"]):
            build = builds.get(f"{platform} {cuda} {torch}")
            if not build or python not in build.pythons:
                what = f"CUDA {cuda} and Python {python} on {platform}"
                return f"torch {torch} was never shipped for {what}"
        return None

    def _candidates(self, project: str, choice: Choice) -> list[WheelName]:
        platform, cuda, _, python = choice
        keys = choice, Choice(platform, cuda, "", python), Choice(platform, "", "", python)
        found = [wheel for key in keys for wheel in self._serving[project].get(key, ())]

        def merit(wheel: WheelName) -> tuple[object, ...]:
            version = wheel.version
            is_final, is_own_line = not version.is_prerelease, str(wheel.cuda) == cuda
            return is_final, Version(version.public), is_own_line, wheel.build, wheel.filename

        return sorted(found, key=merit, reverse=True) if len(found) > 1 else found

    def _with_needs(self, first: WheelName, choice: Choice) -> Offer:
        wheels = [first]
        asked: dict[str, SpecifierSet] = {}
        for wheel in wheels:  # It grows.
            entry = self._catalog.wheels[wheel.filename]
            for name, versions in needs_of(entry, choice.platform, choice.python).items():
                asked[name] = asked[name] & versions if name in asked else versions
                if name in self._serving:
                    chosen = [other for other in wheels if other.project == name]
                    options = chosen or self._candidates(name, choice)
                    fits = [o for o in options if versions.contains(o.version, prereleases=True)]
                    if not fits:
                        wanted = _requirement(name, versions)
                        raise NoWheelError(f"it needs {wanted}, which has none for this choice")
                    wheels += [] if chosen else fits[:1]
        others = [n for n in _WITH_TORCH if n in asked and n not in self._serving]
        if "torch" not in asked and not others:
            return Offer(tuple(wheels), ())
        if reason := self.why_no_torch(choice):
            raise NoWheelError(reason)
        versions = asked.get("torch", SpecifierSet())
        if not (torch := _torch_requirement(choice.torch, versions)):
            raise NoWheelError(f"it needs {_requirement('torch', versions)}")
        return Offer(tuple(wheels), (torch, *(_requirement(n, asked[n]) for n in others)))

    def _why_not(self, project: str, choice: Choice) -> str:
        reasons, has_cuda = self._catalog.reasons.get(project, {}), project in self._with_cuda
        cell = " ".join(choice) if has_cuda else f"{choice.platform} {choice.python}"
        return (
            reasons.get(choice.platform)
            or (self.why_no_torch(choice) if has_cuda else None)
            or reasons.get(cell, "none has been published for this choice")
        )
