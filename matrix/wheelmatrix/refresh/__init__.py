"""Keeping the tables of what torch shipped up to date."""

from wheelmatrix.refresh.update import refresh

__all__ = ["refresh"]
