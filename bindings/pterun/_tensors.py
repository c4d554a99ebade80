"""Tensors that are not numpy's, for the extension module. Nothing here imports torch."""

import sys
from typing import Any

from pterun.errors import InputError, UnsupportedError


def export(tensor: Any, label: str) -> tuple[object, bool]:
    """A DLPack capsule of an input, and whether the input is torch's."""
    torch = sys.modules.get("torch")
    try:
        if torch and isinstance(tensor, torch.Tensor):
            # DLPack cannot say that a view is conjugated or negated.
            return torch.utils.dlpack.to_dlpack(tensor.detach().resolve_conj().resolve_neg()), True
        try:
            return tensor.__dlpack__(max_version=(1, 0)), False
        except TypeError:  # The protocol's way of saying that the producer predates version 1.
            return tensor.__dlpack__(), False
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{label} cannot be read: {reason}") from error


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
