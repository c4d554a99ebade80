"""Tensors that are not numpy's, for the extension module. Nothing here imports torch."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pterun.errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from pterun._native import GpuOutput

# DLPack's numbers.
_CUDA, _CUDA_MANAGED = 2, 13
_LEGACY_DEFAULT_STREAM = 1


def input_stream(inputs: Sequence[Any]) -> int:
    """The CUDA stream that a call follows: torch's current one, if it has an input on a GPU."""
    if torch := sys.modules.get("torch"):
        for tensor in inputs:
            if isinstance(tensor, torch.Tensor) and tensor.is_cuda:
                stream: int = torch.cuda.current_stream(tensor.device).cuda_stream
                return stream or _LEGACY_DEFAULT_STREAM
    return _LEGACY_DEFAULT_STREAM


def torch_exchange() -> tuple[type, object] | None:
    """torch's class of tensors and its table of DLPack's C functions, once torch is imported."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return (tensor, getattr(tensor, "__dlpack_c_exchange_api__", None)) if tensor else None


def export(tensor: Any, label: str, stream: int) -> tuple[object, bool]:
    """A DLPack capsule of an input, and whether the input is torch's.

    One on a GPU is ready on `stream`, which is 0 if the program is not on a GPU.
    """
    torch = sys.modules.get("torch")
    try:
        if torch and isinstance(tensor, torch.Tensor):
            # DLPack cannot say that a view is conjugated or negated.
            if tensor.is_conj() or tensor.is_neg():
                tensor = tensor.resolve_conj().resolve_neg()
            return torch.utils.dlpack.to_dlpack(tensor.detach()), True
        is_on_gpu = stream and tensor.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)
        options = {"stream": stream} if is_on_gpu else {}
        try:
            return tensor.__dlpack__(max_version=(1, 0), **options), False
        except TypeError:  # The protocol's way of saying that the producer predates version 1.
            return tensor.__dlpack__(**options), False
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{label} cannot be read: {reason}") from error


class GpuTensor:
    """An output on a GPU, for any library's `from_dlpack`. It is complete, so no stream waits."""

    def __init__(self, native: GpuOutput) -> None:
        self._native = native

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._native.gpu()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        del stream, max_version
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("an output on a GPU is lent where it lies, and never copied")
        return self._native.to_dlpack()


def from_gpu(output: GpuOutput, like: Any) -> Any:
    """A tensor of the library that `like` is of, if that takes DLPack."""
    torch = sys.modules.get("torch")
    if torch and isinstance(like, torch.Tensor):
        return torch.from_dlpack(output.to_dlpack())
    if hasattr(like, "__array_namespace__"):
        library = like.__array_namespace__()
    else:
        library = sys.modules.get(type(like).__module__.partition(".")[0])
    tensor = GpuTensor(output)
    from_dlpack = getattr(library, "from_dlpack", None)
    return from_dlpack(tensor) if from_dlpack else tensor


def to_torch(array: Any, is_bfloat16: bool) -> Any:
    torch = sys.modules["torch"]
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if is_bfloat16 else tensor


def to_bfloat16(array: Any, label: str) -> Any:
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedError(
            f"{label} is bfloat16, which numpy lacks; install ml_dtypes or pass torch tensors"
        ) from None
    return array.view(ml_dtypes.bfloat16)
