"""Another library's tensors on the test driver, which speak DLPack as CuPy's and JAX's do."""

import ctypes

import gpu_driver
import numpy as np

_NAME = b"dltensor"
_CUDA = 2
_LEGACY_STREAM = 1

_pointer_of = ctypes.pythonapi["PyCapsule_GetPointer"]
_pointer_of.restype, _pointer_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Array:
    """`mirror` is a numpy array with its dtype, shape and strides, whose elements mean nothing."""

    def __init__(self, address, mirror, gpu, stream=_LEGACY_STREAM, owner=None):
        self.address, self.mirror, self.gpu = address, mirror, gpu
        self.stream, self.owner = stream, owner

    def view(self, select):
        mirror = select(self.mirror)
        address = self.address + mirror.ctypes.data - self.mirror.ctypes.data
        return Array(address, mirror, self.gpu, self.stream, self)

    def __dlpack_device__(self):
        return _CUDA, self.gpu

    def __dlpack__(self, *, stream, max_version=None):
        with gpu_driver.context(self.gpu):
            event = gpu_driver.get("cuEventCreate", 2)
            gpu_driver.call("cuEventRecord", event, self.stream)
            gpu_driver.call("cuStreamWaitEvent", stream, event, 0)
            gpu_driver.call("cuEventDestroy", event)
        capsule = self.mirror.__dlpack__()
        tensor = _DLTensor.from_address(_pointer_of(capsule, _NAME))
        tensor.data, tensor.device_type, tensor.device_id = self.address, _CUDA, self.gpu
        return capsule

    def numpy(self):
        """For a dense one. It waits for no stream that is not ordered with the default one."""
        result = np.empty_like(self.mirror)
        with gpu_driver.context(self.gpu):
            gpu_driver.call("cuMemcpyDtoH", result.ctypes.data, self.address, result.nbytes)
        return result


def asarray(values, gpu=0):
    """A side stream fills it, as late as it may."""
    values, stream = np.ascontiguousarray(values), gpu_driver.new_stream(gpu)
    with gpu_driver.context(gpu):
        source, address = (gpu_driver.get("cuMemAlloc", values.nbytes) for _ in range(2))
        gpu_driver.call("cuMemcpyHtoD", source, values.ctypes.data, values.nbytes)
        gpu_driver.call("cuCtxSynchronize")
        gpu_driver.call("cuMemcpyDtoDAsync", address, source, values.nbytes, stream)
    return Array(address, np.empty_like(values), gpu, stream)


def from_dlpack(producer):
    capsule = producer.__dlpack__(stream=_LEGACY_STREAM)
    tensor = _DLTensor.from_address(_pointer_of(capsule, _NAME))
    assert (tensor.device_type, tensor.device_id) == producer.__dlpack_device__()
    dtype = np.dtype("?" if tensor.code == 6 else f"{'iuf'[tensor.code]}{tensor.bits // 8}")
    shape, strides = tensor.shape[: tensor.ndim], tensor.strides[: tensor.ndim]
    flat = np.empty(int(np.prod(shape)), dtype)
    mirror = np.lib.stride_tricks.as_strided(flat, shape, [dtype.itemsize * n for n in strides])
    return Array(tensor.data + tensor.byte_offset, mirror, tensor.device_id, owner=capsule)
