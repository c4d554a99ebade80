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
    NotFoundError,
    UnsupportedError,
)
from pterun.limits import get_limits, set_limits
from pterun.metadata import BufferInfo, MethodMeta, TensorInfo, ValueInfo
from pterun.program import Event, Method, Program, load, load_library
from pterun.runtime import BackendRegistry, OperatorRegistry, Runtime, Verification

_native.register_kernels()
_native.register_backend_xnnpack()

__all__ = [
    "BackendRegistry",
    "BufferInfo",
    "Error",
    "Event",
    "ExecutionError",
    "FileError",
    "FormatError",
    "InputError",
    "LimitError",
    "Method",
    "MethodMeta",
    "NotFoundError",
    "OperatorRegistry",
    "Program",
    "Runtime",
    "TensorInfo",
    "UnsupportedError",
    "ValueInfo",
    "Verification",
    "__version__",
    "get_isa",
    "get_limits",
    "get_num_threads",
    "load",
    "load_library",
    "set_limits",
    "set_num_threads",
]
