"""Writes verified wheels into a static package index."""

from wheelmatrix.publish.update import Outcome, publish

__all__ = ["Outcome", "publish"]
