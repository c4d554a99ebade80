"""The little of the CUDA driver API that is needed. The driver is loaded on first use."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_uint, c_void_p

# CUDA_ERROR_NO_BINARY_FOR_GPU and CUDA_ERROR_UNSUPPORTED_PTX_VERSION
NO_CODE_FOR_GPU = (209, 222)

_COMPUTE_CAPABILITY_ATTRIBUTES = (75, 76)


class DriverError(RuntimeError):
    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(f"cclabel: {message}")
        self.code = code


@functools.cache
def _driver() -> ctypes.CDLL:
    name = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise DriverError(f"cannot load NVIDIA's driver, {name}: {error}") from None


def _call(function: str, *arguments: object) -> None:
    if code := getattr(_driver(), function)(*arguments):
        name = c_char_p()
        _driver().cuGetErrorName(code, byref(name))
        raise DriverError(
            f"{function} failed with {(name.value or b'error').decode()} ({code})", code
        )


class Device:
    """A GPU's primary context, which is the one that torch uses. It is never released."""

    def __init__(self, index: int) -> None:
        self._handle, self._context = c_int(), c_void_p()
        _call("cuInit", c_uint(0))
        _call("cuDeviceGet", byref(self._handle), c_int(index))
        _call("cuDevicePrimaryCtxRetain", byref(self._context), self._handle)

    def capability(self) -> tuple[int, int]:
        major, minor = parts = c_int(), c_int()
        for part, attribute in zip(parts, _COMPUTE_CAPABILITY_ATTRIBUTES, strict=True):
            _call("cuDeviceGetAttribute", byref(part), c_int(attribute), self._handle)
        return major.value, minor.value

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """The calling thread may have another device's context, or none."""
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent_v2", byref(c_void_p()))


class Module:
    """Device code, loaded into the current context."""

    def __init__(self, address: int) -> None:
        self._handle = c_void_p()
        _call("cuModuleLoadData", byref(self._handle), c_void_p(address))

    def launch(
        self, kernel: str, blocks: int, threads: int, stream: int, argument: ctypes.Structure
    ) -> None:
        function = c_void_p()
        _call("cuModuleGetFunction", byref(function), self._handle, kernel.encode())
        shape_and_shared_bytes = map(c_uint, (blocks, 1, 1, threads, 1, 1, 0))
        arguments = (c_void_p * 1)(ctypes.addressof(argument))
        _call(
            "cuLaunchKernel", function, *shape_and_shared_bytes, c_void_p(stream), arguments, None
        )
