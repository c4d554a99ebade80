"""The native library. It is plain C, so one build serves every torch and every Python."""

import ctypes
import sys
from pathlib import Path

_NAME = "cclabel.dll" if sys.platform == "win32" else "libcclabel.so"
_library = ctypes.CDLL(str(Path(__file__).with_name(_NAME)))

# (mask, labels, images, height, width, connectivity) -> whether there was enough memory
label = _library.cclabel_label
label.argtypes = [*[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_int]
label.restype = ctypes.c_bool

FATBIN_ADDRESS = ctypes.addressof(ctypes.c_char.in_dll(_library, "cclabel_fatbin"))
