"""Attention and cache updates, against upstream's kernels."""

import math

import torch
import upstream
from samples import tensor

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
# (batch, tokens, start, capacity, key heads, query heads for each, channels)
STEPS = [
    (1, 1, 0, 1, 1, 1, 1),
    (1, 1, 9, 12, 2, 3, 8),
    (2, 5, 3, 8, 2, 1, 19),
    (1, 1, 299, 300, 1, 4, 32),  # Several blocks of keys.
    (1, 70, 90, 170, 2, 3, 20),  # Several blocks of queries, which split a group of heads.
    (1, 150, 0, 150, 1, 1, 100),  # Several panels of channels.
]


def masks(tokens, start, capacity):
    ahead = torch.arange(capacity) - torch.arange(start, start + tokens)[:, None]
    noise = torch.randn(tokens, capacity)
    yield noise
    yield noise.masked_fill(ahead > 0, -math.inf)
    yield torch.zeros_like(noise).masked_fill((ahead > 0) | (ahead < -3), -math.inf)
    yield noise.masked_fill(ahead > 0, torch.finfo(torch.float32).min)
    yield noise.masked_fill(ahead >= 0, -math.inf)  # A query at position 0 sees nothing.


def steps(random, dtype, count):
    """Yields (query, key cache, value cache, start, (mask, dropout, is_causal, scale))."""
    for batch, tokens, start, capacity, heads, group, channels in STEPS:
        kinds = [(None, True), (None, False), *((m, False) for m in masks(tokens, start, capacity))]
        for mask, is_causal in random.sample(kinds, count):
            query = tensor((batch, tokens, heads * group, channels), dtype, -2, 2)
            keys, values = (tensor((batch, capacity, heads, channels), dtype, -2, 2) for _ in "kv")
            if mask is None:  # What lies past the step must not be read.
                keys[:, start + tokens :] = values[:, start + tokens :] = math.nan
            yield query, keys, values, start, (mask, 0.0, is_causal, random.choice([None, 0.7]))


def plain(random, dtype):
    if dtype in FLOATS:
        for *operands, options in steps(random, dtype, 7 if dtype == torch.float32 else 1):
            yield *operands, *options


def caching(random, dtype):
    if dtype in FLOATS:
        for query, keys, values, start, options in steps(random, dtype, 2):
            shape = (*query.shape[:2], *keys.shape[2:])
            new = (tensor(shape, dtype, -2, 2) for _ in "kv")
            yield query, *new, keys, values, start, query.shape[1], *options


def quantized(random, dtype):
    if dtype != torch.int8:
        return
    for *operands, start, options in steps(random, torch.float32, 3):
        heads_first = random.random() < 0.5
        shapes = [(part.transpose(1, 2) if heads_first else part).shape for part in operands]
        parameters = []
        for shape in shapes:
            parameters.append(tensor((*shape[:3], 1), torch.int8))
            parameters.append(tensor((*shape[:3], 1), torch.float32, 0.005, 0.02))
        operands = [tensor(shape, torch.int8, -128, 128) for shape in shapes]
        yield *operands, start, *options, *parameters, heads_first


def updates(random, dtype):
    for batch, tokens, start, capacity, heads, _, channels in STEPS[:3]:
        shapes = ((batch, length, heads, channels) for length in (tokens, capacity))
        yield *(tensor(shape, dtype) for shape in shapes), start


def updates_at_indices(random, dtype):
    for entries, cache, start in updates(random, dtype):
        yield entries, cache, start, torch.randint(cache.shape[1], entries.shape[:2])


def check_cache(arguments, outputs, expected):
    """Upstream leaves its result, a placeholder, unwritten."""
    torch.testing.assert_close(outputs[0], expected[0], rtol=0, atol=0, equal_nan=True)


SAMPLES = upstream.samples(
    "llama::custom_sdpa.out", plain, lambda query, *_: query, upstream.run_in_float32
)
SAMPLES |= upstream.samples(
    "llama::sdpa_with_kv_cache.out",
    caching,
    lambda query, *_: query,
    upstream.run_in_float32,
    mutates=(3, 4),
)
SAMPLES |= upstream.samples(
    "llama::custom_quantized_sdpa.out", quantized, lambda query, *_: query.float()
)
for name, made in {"": updates, "_with_indices": updates_at_indices}.items():
    SAMPLES |= upstream.samples(
        f"llama::update_cache{name}.out",
        made,
        lambda entries, *_: entries.new_empty(1),
        mutates=(1,),
        check=check_cache,
    )
