"""Quantize, dequantize, their parameters and quantized addition, against upstream's kernels."""

import math

import torch
import upstream
from samples import tensor

RANGES = {
    torch.uint8: [(0, 255), (0, 15)],
    torch.int8: [(-128, 127), (-127, 127), (-8, 7)],
    torch.int16: [(-32768, 32767)],
    torch.uint16: [(0, 65535)],
    torch.int32: [(-(2**31), 2**31 - 1), (-1000, 1000)],
}
FLOATS = (torch.float16, torch.float32, torch.float64)  # Upstream lacks bfloat16 here.
SHAPES = [(7,), (1, 1), (3, 37), (2, 3, 5, 4), (4, 1, 700), (9, 1800)]


def parameters(random, granularity, shape, low, high):
    """(scales, zero_points, [axis]). Scales that are powers of two make ties to round."""
    axis = random.randrange(-len(shape), len(shape))
    sizes = {"channel": (shape[axis],), "token": (*shape[:-1], 1)}.get(granularity, (1,))
    scales = tensor(sizes, torch.float64, 0.001, 0.3)
    scales = scales.log2().round().exp2() if random.random() < 0.4 else scales
    zero_points = torch.randint(max(low, -100), min(high, 100) + 1, sizes)
    if granularity == "number":
        return scales.item(), zero_points.item()
    return (scales, zero_points, axis) if granularity == "channel" else (scales, zero_points)


def to_quantize(granularity):
    def made(random, dtype):
        for shape in SHAPES if dtype in FLOATS else []:
            target = random.choice(list(RANGES))
            low, high = random.choice(RANGES[target])
            values = tensor(shape, dtype, -40, 40)
            values = (values * 8).round() / 8 if random.random() < 0.4 else values
            yield values, *parameters(random, granularity, shape, low, high), low, high, target
        if dtype == torch.float32:
            values = torch.tensor([[1e12, -1e12, 2.0**23 + 1, 0.5, -0.0]])
            low, high = RANGES[torch.int32][0]
            yield values, *parameters(random, granularity, (1, 5), 0, 0), low, high, torch.int32

    return made


def to_dequantize(granularity):
    def made(random, dtype):
        sources = [dtype, torch.uint16] if dtype == torch.int16 else [dtype]
        for shape in SHAPES if dtype in RANGES else []:
            source = random.choice(sources)
            low, high = random.choice(RANGES[source])
            values = torch.randint(low, high + 1, shape).to(source)
            scales, zero_points, *axis = parameters(random, granularity, shape, low, high)
            if granularity == "channel":
                scales = scales.float() if random.random() < 0.5 else scales
                zero_points = None if random.random() < 0.3 else zero_points
            # Upstream rounds to float16 before it scales a tensor of one axis, which can overflow.
            targets = FLOATS if len(shape) > 1 or source.itemsize == 1 else FLOATS[1:]
            target = random.choice([*targets, torch.float32 if granularity == "token" else None])
            yield values, scales, zero_points, *axis, low, high, source, target

    return made


def to_choose_for(random, dtype):
    for shape in SHAPES if dtype == torch.float32 else []:
        for low, high in [(-9, 9), (1, 5), (-5, -1), (-1e-4, 2e-4), (0, 1e-5), (-1e-5, 0)]:
            yield (tensor(shape, dtype, low, high),)
        yield (torch.zeros(shape),)
        yield (torch.linspace(-1, 1, math.prod(shape)).view(shape),)


def tensor_choices(random, dtype):
    for (values,) in to_choose_for(random, dtype):
        target = random.choice([torch.uint8, torch.int8, torch.int16])
        low, high = random.choice(RANGES[target])
        # Upstream ignores eps for a floor of its own. test_beyond_upstream.py has what lies below.
        if values.abs().max() / (high - low) > 6.1e-5:
            yield values, low, high, 1e-7, target


def token_choices(random, dtype):
    return ((values, torch.int8) for (values,) in to_choose_for(random, dtype))


def chosen(sizes):
    return torch.empty(sizes, dtype=torch.float64), torch.empty(sizes, dtype=torch.int64)


def check_choice(arguments, outputs, expected):
    """Scales can be too small for an absolute tolerance to see."""
    torch.testing.assert_close(list(outputs), list(expected), rtol=1e-12, atol=0)


def additions(random, dtype):
    for shape in SHAPES if dtype in (torch.uint8, torch.int16, torch.int32) else []:
        a, b, result = ((*parameters(random, "number", shape, 0, 255), 0, 255) for _ in range(3))
        yield tensor(shape, dtype, 0, 256), *a, tensor(shape, dtype, 0, 256), *b, *result


def like_input(values, *arguments):
    return torch.empty(values.shape, dtype=arguments[-1] or torch.float32)


def declare(name, made, like, **options):
    # Upstream converts NaN and infinities to integers, which C++ leaves undefined.
    return upstream.samples(f"quantized_decomposed::{name}", made, like, finite=True, **options)


SAMPLES = declare("add.out", additions, lambda a, *_: a)
SAMPLES |= declare(
    "choose_qparams.Tensor_out", tensor_choices, lambda *_: chosen(1), check=check_choice
)
SAMPLES |= declare(
    "choose_qparams_per_token_asymmetric.out",
    token_choices,
    lambda values, _: chosen((*values.shape[:-1], 1)),
    check=check_choice,
)
for suffix, granularity in {
    "tensor.out": "number",
    "tensor.Tensor_out": "tensor",
    "channel.out": "channel",
    "token.out": "token",
}.items():
    SAMPLES |= declare(f"quantize_per_{suffix}", to_quantize(granularity), like_input)
    SAMPLES |= declare(f"dequantize_per_{suffix}", to_dequantize(granularity), like_input)
