"""Has the operator torch.ops.steady.transposed."""
