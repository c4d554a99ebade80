"""Norms as models spell them out."""

import torch


def rms_norm(call, x, weight, form="meta", axis=-1, keeps_axis=True):
    """As ExecuTorch's Llama, Hugging Face's Llama or its Gemma has it."""
    squares = call("mul.out", x, x) if form == "meta" else call("pow.Tensor_Scalar_out", x, 2)
    mean = call("mean.out", squares, [axis], keeps_axis, None)
    if form == "gemma":
        factor = call("pow.Tensor_Scalar_out", call("add.Scalar_out", mean, 1e-5, 1), -0.5)
    else:
        factor = call("rsqrt.out", call("add.out", mean, torch.tensor(1e-5), 1))
    normalized = call("mul.out", x, factor)
    if weight is None:
        return normalized
    return call("mul.out", *((weight, normalized) if form == "llama" else (normalized, weight)))
