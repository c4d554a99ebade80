"""Expands package files into the grid of platform x CUDA x torch x Python, and its wheels."""

from wheelmatrix.errors import MatrixError
from wheelmatrix.grid import Cell, Status, Wheel, expand
from wheelmatrix.package import Package, read_packages
from wheelmatrix.settings import Settings, read_settings

__all__ = [
    "Cell",
    "MatrixError",
    "Package",
    "Settings",
    "Status",
    "Wheel",
    "expand",
    "read_packages",
    "read_settings",
]
