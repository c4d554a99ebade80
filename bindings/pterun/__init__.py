"""Runs ExecuTorch .pte programs on numpy arrays, without PyTorch."""

import os
import sys

# Windows has no $ORIGIN. A static build has no lib folder.
if sys.platform == "win32" and os.path.isdir(_lib := os.path.join(__path__[0], "lib")):
    os.add_dll_directory(_lib)

from pterun import _native
from pterun._version import __version__
from pterun.cpu import get_isa, get_num_threads, set_num_threads
from pterun.errors import (
    Error,
    ExecutionError,
    FileError,
    FormatError,
    InputError,
    LimitError,
    UnsupportedError,
)
from pterun.metadata import MethodMeta, TensorInfo
from pterun.program import Method, Program, load
from pterun.runtime import BackendRegistry, OperatorRegistry, Runtime

_native.register_kernels()
_native.register_backend_xnnpack()

__all__ = [
    "BackendRegistry",
    "Error",
    "ExecutionError",
    "FileError",
    "FormatError",
    "InputError",
    "LimitError",
    "Method",
    "MethodMeta",
    "OperatorRegistry",
    "Program",
    "Runtime",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "get_isa",
    "get_num_threads",
    "load",
    "set_num_threads",
]
