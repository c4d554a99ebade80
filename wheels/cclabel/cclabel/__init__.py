"""Connected-component labelling, as the torch operator cclabel::label."""

import torch

from cclabel import _cuda, _library

__all__ = ["MAX_PIXELS", "label"]

# Of one image, so that every position and label is an int32.
MAX_PIXELS = 2**31 - 1


def label(mask: torch.Tensor, connectivity: int = 8) -> torch.Tensor:
    """Label the components of a bool or uint8 mask [H, W] or [N, H, W], on the CPU or CUDA.

    Returns int32: 0 for background, and in each image 1..n in order of first pixel. Pixels are
    connected by edges if `connectivity` is 4, and by corners too if it is 8.
    """
    if not isinstance(mask, torch.Tensor):
        raise TypeError(f"cclabel: the mask is of type {type(mask).__name__}, but must be a tensor")
    _check(mask, connectivity)
    return torch.ops.cclabel.label(mask, connectivity)


def _check(mask: torch.Tensor, connectivity: int) -> None:
    if isinstance(connectivity, float) or connectivity not in (4, 8):
        raise ValueError(f"cclabel: the connectivity is {connectivity!r}, but must be 4 or 8")
    if mask.dtype not in (torch.bool, torch.uint8):
        raise TypeError(
            f"cclabel: the mask is {mask.dtype}, but must be bool or uint8; try mask != 0"
        )
    if mask.layout != torch.strided or mask.is_nested:
        raise TypeError("cclabel: the mask is sparse or nested, but must be a dense tensor")
    if mask.dim() not in (2, 3):
        raise ValueError(
            f"cclabel: the mask has shape {list(mask.shape)}, but must be [H, W] or [N, H, W]"
        )
    if mask.device.type not in ("cpu", "cuda", "meta"):
        raise ValueError(f"cclabel: the mask is on {mask.device}, but must be on the CPU or CUDA")


def _empty_labels(mask: torch.Tensor, connectivity: int = 8) -> torch.Tensor:
    _check(mask, connectivity)
    return mask.new_empty(mask.shape, dtype=torch.int32)


def _label(mask: torch.Tensor, connectivity: int = 8) -> torch.Tensor:
    if mask.shape[-2:].numel() > MAX_PIXELS:
        raise ValueError(
            f"cclabel: the mask has shape {list(mask.shape)}, "
            f"but an image may have at most {MAX_PIXELS} pixels"
        )
    labels = _empty_labels(mask, connectivity)
    if labels.numel() > 0:
        images = mask.contiguous().view(-1, *mask.shape[-2:])
        (_cuda.label if mask.is_cuda else _label_on_cpu)(images, labels, connectivity)
    return labels


def _label_on_cpu(images: torch.Tensor, labels: torch.Tensor, connectivity: int) -> None:
    if not _library.label(images.data_ptr(), labels.data_ptr(), *images.shape, connectivity):
        raise MemoryError(f"cclabel: out of memory for a mask of shape {list(images.shape)}")


torch.library.define("cclabel::label", "(Tensor mask, int connectivity=8) -> Tensor")
torch.library.impl("cclabel::label", ("cpu", "cuda"), _label)
torch.library.register_fake("cclabel::label", _empty_labels)
