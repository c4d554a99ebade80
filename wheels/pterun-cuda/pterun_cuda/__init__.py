"""Gives pterun the device "cuda". NVIDIA's driver is not needed until a program is loaded on it."""

import ctypes
import importlib.util
import os
import sys
from pathlib import Path

import pterun
from pterun_cuda._version import __version__

__all__ = ["__version__"]

_NAME = "libpterun_backend_cuda" + ("-0.dll" if sys.platform == "win32" else ".so.0")


def _check_version() -> None:
    if (release := __version__.partition("+")[0]) != pterun.__version__:
        raise pterun.UnsupportedError(
            f"pterun-cuda {__version__} needs pterun {release}, but {pterun.__version__} is "
            "installed; install the same version of both"
        )


def _point_to_nvidias_wheels(library: Path) -> None:
    """They need not lie beside this package, as when an environment inherits them."""
    add_folder = ctypes.CDLL(str(library)).pterun_cuda_add_package_folder
    nvidia = importlib.util.find_spec("nvidia")
    for folder in (nvidia and nvidia.submodule_search_locations) or ():
        add_folder(os.fsencode(Path(folder).absolute().parent))


_check_version()
_library = Path(__file__).absolute().with_name("lib") / _NAME
pterun.load_library(_library)
_point_to_nvidias_wheels(_library)
