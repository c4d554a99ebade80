"""Lists the device code in CUDA fatbins. NVIDIA does not document them; tests compare cuobjdump."""

import mmap
import re
import struct

from wheelmatrix.arch import Arch
from wheelmatrix.gpus import DeviceCode

_MAGIC = 0xBA55ED50
_FATBIN = struct.Struct("<I2xHQ")  # Magic, then the sizes of this header and of its images.
_IMAGE = struct.Struct("<H2xIQ12xI8xQ")  # Kind, the same two sizes, sm, flags.
_PTX, _CUBIN = 1, 2
_SUFFIXES = {1 << 20: "a", 1 << 21: "f"}
_NOT_PADDING = re.compile(rb"[^\0]")


def read_fatbins(data: mmap.mmap, start: int, end: int) -> DeviceCode:
    """From a section that holds fatbins, with zeros between them. Raises ValueError."""
    found: dict[int, set[Arch]] = {_PTX: set(), _CUBIN: set()}
    while first := _NOT_PADDING.search(data, start, end):
        magic, header_size, size = _FATBIN.unpack_from(data, first.start())
        at, start = first.start() + header_size, first.start() + header_size + size
        if magic != _MAGIC or header_size < _FATBIN.size or start > end:
            raise ValueError("its device code is not in whole fatbins")
        while at < start:
            kind, header_size, size, sm, flags = _IMAGE.unpack_from(data, at)
            at += header_size + size
            if header_size < _IMAGE.size or at > start:
                raise ValueError("an image of its device code runs past its fatbin")
            suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
            found.get(kind, set()).add(Arch(sm // 10, sm % 10, suffix))
    return DeviceCode(frozenset(found[_CUBIN]), frozenset(found[_PTX]))
