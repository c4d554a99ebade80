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

# (GPU, stream, kernel, blocks, threads, job, error, the error's room) -> whether it worked
_launch = _library.cclabel_launch
_launch.argtypes = [
    ctypes.c_int,
    ctypes.c_void_p,
    ctypes.c_char_p,
    *[ctypes.c_uint] * 2,
    *[ctypes.c_void_p] * 2,
    ctypes.c_size_t,
]
_launch.restype = ctypes.c_bool


def launch(
    gpu: int, stream: int, kernel: str, blocks: int, threads: int, job: ctypes.Structure
) -> None:
    """The first call loads NVIDIA's driver."""
    error = ctypes.create_string_buffer(1024)
    arguments = gpu, stream, kernel.encode(), blocks, threads, ctypes.byref(job)
    if not _launch(*arguments, error, len(error)):
        raise RuntimeError(f"cclabel: {error.value.decode(errors='replace')}")
