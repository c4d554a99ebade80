"""Quantized embeddings and products with int8 weights, against upstream's kernels."""

import torch
import upstream
from samples import tensor

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
# (rows, width, groups, the shape of the indices)
TABLES = [
    (1, 4, None, ()),
    (9, 12, None, (2, 3)),
    (9, 12, 4, (5,)),  # Groups that end inside a byte.
    (9, 12, 1, (0,)),
    (7, 1280, 2, (2, 1, 9)),
]


def lookups(bits, names_dtype):
    def made(random, dtype):
        for rows, width, groups, shape in TABLES if dtype in FLOATS else []:
            table = tensor((rows, width * bits // 8), torch.uint8, 0, 256)
            table = table.view(torch.int8) if bits == 8 and random.random() < 0.7 else table
            result = random.choice(FLOATS) if names_dtype else dtype
            sizes = (rows, groups) if groups else (rows,)
            has_zero_points = result == dtype and random.random() < 0.6
            zero_points = tensor(sizes, dtype) if has_zero_points else None
            indices = torch.randint(rows, shape)
            indices = indices.int() if bits < 8 and random.random() < 0.5 else indices
            limit = 2 ** (bits - 1)
            arguments = table, tensor(sizes, dtype, -1, 1), zero_points, -limit, limit - 1, indices
            yield (*arguments, result) if names_dtype else arguments

    return made


def looked_up(bits):
    def like(table, scales, zero_points, low, high, indices, dtype=None):
        return torch.empty(*indices.shape, table.shape[1] * 8 // bits, dtype=dtype or scales.dtype)

    return like


# (M, K, N, groups)
PRODUCTS = [(1, 1, 1, 1), (1, 600, 77, 6), (5, 10, 3, 3), (70, 270, 50, 2), (3, 32, 25, 4)]


def products(is_linear):
    def made(random, dtype):
        for m, k, n, groups in PRODUCTS if dtype in FLOATS else []:
            values = tensor((m, k), dtype, -1, 1)
            weight = tensor((n, k) if is_linear else (k, n), torch.int8, -128, 128)
            for sizes in [(n,), (n, groups)] if is_linear else [(k,)]:
                arguments = values, weight, tensor(sizes, dtype, 0.001, 0.01), None
                named = random.choice([None, torch.float32])
                yield (*arguments, named) if is_linear else arguments

    return made


def linear_result(values, weight, scales, zero_points, dtype):
    return values.new_empty(len(values), len(weight), dtype=dtype)


SAMPLES = upstream.samples(
    "quantized_decomposed::mixed_linear.out", products(True), linear_result, upstream.run_in_float32
)
SAMPLES |= upstream.samples(
    "quantized_decomposed::mixed_mm.out",
    products(False),
    lambda values, weight, *_: values.new_empty(len(values), weight.shape[1]),
    upstream.run_in_float32,
)
for kind, bits in {"byte": 8, "4bit": 4, "2bit": 2}.items():
    for overload in ("out", "dtype_out"):
        SAMPLES |= upstream.samples(
            f"quantized_decomposed::embedding_{kind}.{overload}",
            lookups(bits, overload == "dtype_out"),
            looked_up(bits),
        )
