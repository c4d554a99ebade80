"""Builds a wheel on a machine of its own platform, without Bazel."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path

from packaging.specifiers import SpecifierSet

from wheelmatrix.axes import WINDOWS
from wheelmatrix.building import requirements, tools
from wheelmatrix.building.job import job_for
from wheelmatrix.building.own_build import Inputs, build
from wheelmatrix.cache import cached
from wheelmatrix.errors import MatrixError
from wheelmatrix.grid import Wheel
from wheelmatrix.settings import Settings
from wheelmatrix.sources.layout import prepare_for_own_build
from wheelmatrix.torch_sdk import check_headers
from wheelmatrix.torch_wheel import find_torch


def _torch_wheels(wheel: Wheel, settings: Settings) -> list[Path]:
    if not wheel.built_torch:
        return []
    platform, python = wheel.platform, requirements.python_of(wheel)
    versions = SpecifierSet(f"=={wheel.built_torch}")
    torch = find_torch(settings.torch_index, platform, wheel.cuda, versions, python)
    check_headers(torch, platform, settings.torch_index, wheel.package.path.parents[1])
    downloads: dict[str, Callable[[Path], None]] = {
        f"nvidia {wheel.built_torch} {wheel.cuda}": partial(
            requirements.download_nvidias, torch, platform
        ),
        torch.location: partial(requirements.download_torch, torch, platform, python),
    }
    return [
        path
        for key, download in downloads.items()
        for path in cached(f"wheels/{sha256(key.encode()).hexdigest()[:16]}", download).glob(
            "*.whl"
        )
    ]


def build_here(wheel: Wheel, settings: Settings, out: Path, repeat: str) -> None:
    """Into the folder `out`, which has the wheels of its siblings. Raises BuildError too."""
    if not (recipe := wheel.recipe):
        raise MatrixError(f"{wheel.package.path} has no `source`, so only Bazel can build it")
    platform = wheel.platform
    siblings = [out / sibling.filename for sibling in wheel.build_siblings]
    for absent in (path for path in siblings if not path.exists()):
        raise MatrixError(f"it needs {absent.name}; put that in {out}")
    python = tools.python(platform, requirements.python_of(wheel))
    with tempfile.TemporaryDirectory(prefix="wm", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder).resolve()
        prepare_for_own_build(wheel.package, recipe, scratch / "source")
        wanted = requirements.build_requirements(wheel, recipe, is_own_build=True)
        requirements.download_build_requirements(
            wanted, tools.interpreter(python), scratch / "wheels"
        )
        inputs = Inputs(
            source=scratch / "source",
            python=python,
            wheels=[*_torch_wheels(wheel, settings), *scratch.glob("wheels/*.whl"), *siblings],
            gcc=None if platform == WINDOWS else tools.compiler(platform, wheel.cuda),
            toolkit=tools.toolkit(platform, wheel.cuda) if wheel.cuda else None,
            conda=tools.from_conda(platform, recipe.conda_requires)
            if recipe.conda_requires
            else None,
        )
        build(job_for(wheel, recipe, repeat), inputs, scratch, scratch / wheel.filename)
        shutil.move(scratch / wheel.filename, out / wheel.filename)
