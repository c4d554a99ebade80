"""Checks a wheel without the machine or the GPU that it is for."""

from wheelmatrix.verify.gate import Gate
from wheelmatrix.verify.report import Finding, Report

__all__ = ["Finding", "Gate", "Report"]
