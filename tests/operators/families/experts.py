"""The mixture of experts, against upstream's kernel."""

import torch
import upstream
from samples import tensor

# (tokens, width, hidden, group size, experts, chosen)
LAYERS = [
    (1, 16, 16, 16, 1, 1),
    (1, 64, 32, 32, 8, 2),
    (40, 32, 48, 16, 4, 4),
    (9, 16, 16, 16, 30, 3),
    (3, 288, 48, 48, 1, 1),  # Groups whose size is no power of two.
]


def packed(experts, rows, depth, group_size, bits):
    """Random weights in torchao's packing, in which any bytes are valid values."""
    header = torch.tensor([6712, 1, bits, 0, 0, 8, 16, 2, *[0] * 8], dtype=torch.int32)
    groups = (experts, rows // 8 * (depth // group_size))
    values = tensor((*groups, group_size * bits), torch.uint8, 0, 256)
    scales = tensor((*groups, 8), torch.float32, 0.2, 0.8) / 2**bits
    sums = torch.zeros(*groups, 32, dtype=torch.uint8)  # Only for quantized activations.
    body = torch.cat([values, scales.view(torch.uint8), sums], 2).flatten(1)
    return torch.cat([header.view(torch.uint8).expand(experts, -1), body], 1)


def layers(random, dtype):
    for tokens, width, hidden, group, experts, chosen in LAYERS if dtype == torch.float32 else []:
        for scoring, biases in [("softmax", 0), ("sigmoid", 0), ("sigmoid", experts)]:
            bits = random.choice([4, 8])
            yield (
                tensor((tokens, width), dtype, -1, 1),
                tensor((experts, width), dtype, -0.5, 0.5),
                tensor((biases,), dtype, -1, 1),
                packed(experts, 2 * hidden, width, group, bits),
                packed(experts, width, hidden, group, bits),
                *(chosen, experts, hidden, width, group, bits, scoring, 2.5),
            )


SAMPLES = upstream.samples("llama::quantized_moe_ffn.out", layers, lambda values, *_: values)
