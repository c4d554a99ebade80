"""Drafts a package.yml from what a package's source and its setup.py do."""

from wheelmatrix.add.command import add, update
from wheelmatrix.add.draft import Request

__all__ = ["Request", "add", "update"]
