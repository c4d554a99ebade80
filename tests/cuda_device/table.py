"""The backend's pterun_device, called as the runtime calls it."""

import ctypes
import os
from ctypes import c_char_p, c_size_t, c_void_p
from pathlib import Path

import numpy as np

import pterun

# In the order of pterun/device.h, after four fields that are not functions.
_FUNCTIONS = """open find_kernel allocate deallocate new_stream free_stream wait upload download
copy zero begin_recording end_recording replay free_recording follow allocate_output
deallocate_output"""
_WITHOUT_RESULT = ("deallocate", "free_")

_runtime = ctypes.CDLL(str(Path(pterun.__file__).with_name("lib") / "libpterun.so.0"))
_runtime.pterun_error_get_message.restype = c_char_p
_catcher = ctypes.CDLL(os.path.abspath(os.environ["TABLE_CATCHER"]), ctypes.RTLD_GLOBAL)
pterun.load_library(os.environ["BACKEND"])
_fields = ctypes.POINTER(c_size_t).in_dll(_catcher, "caught_table")
_addresses = {name: _fields[4 + index] for index, name in enumerate(_FUNCTIONS.split())}
assert _fields[0] == 8 * (4 + len(_addresses))


def call(name, *arguments):
    """An array stands for its address."""
    words = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments]
    result = None if name.startswith(_WITHOUT_RESULT) else c_void_p
    function = ctypes.CFUNCTYPE(result, *[c_void_p] * len(words))(_addresses[name])
    if error := c_void_p(function(*words)):
        kind = pterun.errors.BY_CODE[_runtime.pterun_error_get_code(error)]
        message = _runtime.pterun_error_get_message(error).decode()
        _runtime.pterun_error_free(error)
        raise kind(message)


def get(name, *arguments):
    """What a function writes to its last argument."""
    result = c_void_p()
    call(name, *arguments, ctypes.byref(result))
    return result.value
