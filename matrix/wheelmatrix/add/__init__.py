"""Drafts a package.yml from what a package's setup.py does."""

from wheelmatrix.add.draft import Request, add

__all__ = ["Request", "add"]
