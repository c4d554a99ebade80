"""The other operators for language models, against upstream's kernels."""

import torch
import upstream
from samples import tensor

# (batch, key heads, query heads for each, tokens, key channels, value channels)
RECURRENCES = [(1, 1, 1, 1, 1, 1), (2, 2, 1, 1, 8, 5), (1, 2, 3, 4, 6, 7), (2, 1, 2, 40, 16, 70)]


def recurrences(random, dtype):
    for batch, heads, group, tokens, rows, columns in RECURRENCES * (dtype == torch.float32):
        each = (batch, heads, tokens)
        for decays, lowest in [(each, 0.5), ((*each, rows), 0.5), (each, -0.2)]:
            yield (
                tensor((batch, heads * group, tokens, rows), dtype, -1, 1),
                torch.nn.functional.normalize(torch.randn(*each, rows), dim=-1),
                tensor((*each, columns), dtype, -1, 1),
                tensor(decays, dtype, lowest, 1),
                tensor(each, dtype, 0, 1),
                tensor((batch, heads, rows, columns), dtype, -1, 1),
            )


def recurred(query, key, value, decay, beta, state):
    return torch.empty(*query.shape[:3], value.shape[3]), state


def transforms(random, dtype):
    shapes = [(1,), (0, 4), (3, 2), (2, 3, 32), (9, 1024), (28,), (3, 56), (2, 28 * 128)]
    for shape in shapes if dtype.is_floating_point else []:
        yield (tensor(shape, dtype, -1, 1),)


def images(random, dtype):
    for shape, size in [((1, 1, 1), 1), ((3, 4, 6), 2), ((2, 9, 3), 3), ((3, 64, 80), 16)]:
        yield tensor(shape, dtype), size


def tiles(image, size):
    return image.new_empty(image[0].numel() // size**2, len(image), size, size)


SAMPLES = upstream.samples("preprocess::tile_crop.out", images, tiles)
SAMPLES |= upstream.samples(
    "llama::fast_hadamard_transform.out", transforms, lambda x: x, upstream.run_in_float32
)
SAMPLES |= upstream.samples(
    "llama::fallback.out",
    lambda random, dtype: [(tensor(shape, dtype),) for shape in [(), (0, 2), (3, 4, 5)]],
    lambda x: x,
)
for name in ("gated_delta_rule", "channelwise_gated_delta_rule"):
    # Upstream splits the sums of several tokens into chunks, which turns some infinities into NaN.
    SAMPLES |= upstream.samples(f"llama::{name}.out", recurrences, recurred, finite=True)
