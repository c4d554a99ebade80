"""Runs ExecuTorch .pte programs on numpy arrays, without PyTorch."""

import os
import sys
import threading

# Windows has no $ORIGIN. A static build has no lib folder.
if sys.platform == "win32" and os.path.isdir(_lib := os.path.join(__path__[0], "lib")):
    os.add_dll_directory(_lib)

from pterun import _native
from pterun._version import __version__
from pterun.cpu import get_isa, get_num_threads, set_num_threads
from pterun.errors import (
    CancelledError,
    CpuFallbackWarning,
    Error,
    ExecutionError,
    FileError,
    FormatError,
    InputError,
    LimitError,
    NotFoundError,
    StateError,
    UnsupportedError,
)
from pterun.limits import get_limits, set_limits
from pterun.metadata import BufferInfo, MethodMeta, TensorInfo, ValueInfo
from pterun.method import Event, Method
from pterun.program import Program, load, load_library
from pterun.runtime import BackendRegistry, OperatorRegistry, Runtime, Verification
from pterun.session import Session

_native.register_kernels()
_native.register_backend_xnnpack()

_native.set_main_thread(threading.main_thread().ident or 0)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _native.set_main_thread(threading.get_ident()))

__all__ = [
    "BackendRegistry",
    "BufferInfo",
    "CancelledError",
    "CpuFallbackWarning",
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
    "Session",
    "StateError",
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
