"""Layers as real models use them, and some odd shapes. Each is a function and its inputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn, rand, randint, randn
from torch.nn import functional as F

Case = Callable[[], tuple[Any, ...]]


def _conv(size: int | tuple[int, ...], *arguments: int, kind: Any = nn.Conv2d, **how: Any) -> Case:
    sizes = (size, size) if isinstance(size, int) else size
    return lambda: (kind(*arguments, **how), randn(1, arguments[0], *sizes))


def _linear(rows: int, depth: int, columns: int) -> Case:
    return lambda: (nn.Linear(depth, columns), randn(rows, depth))


def _on(function: Any, *sizes: int) -> Case:
    return lambda: (function, randn(sizes))


def _resize(sizes: tuple[int, ...], mode: str, **how: Any) -> Case:
    return _on(lambda x: F.interpolate(x, mode=mode, **how), *sizes)


def _after_conv(layer: Any, channels: int, size: int) -> Case:
    """So that the layer gets channels-last images."""
    return lambda: (nn.Sequential(nn.Conv2d(8, channels, 1), layer), randn(1, 8, size, size))


def _edges(function: Any, features: int) -> Case:
    return lambda: (function, randn(10000, features), randint(10000, (2, 50000)))


def _largest_message(x: Any, edges: Any) -> Any:
    targets = edges[1, :, None].expand(-1, x.shape[1])
    return torch.zeros_like(x).scatter_reduce(0, targets, x[edges[0]], "amax", include_self=False)


def _decode_in_place(x: Any) -> Any:
    boxes = x.sigmoid()
    boxes[..., :2] = boxes[..., :2] * 16 - 4
    boxes[..., 2:4] = (boxes[..., 2:4] * 2) ** 2
    return boxes


def _stft(x: Any, window: Any) -> Any:
    spectrum = torch.stft(x, len(window), len(window) // 4, window=window, return_complex=True)
    return torch.view_as_real(spectrum)


def _spectral_mix(x: Any) -> Any:
    return torch.view_as_real(torch.fft.fft2(torch.view_as_complex(x)))


FAMILIES: dict[str, dict[str, Case]] = {
    "vision": {
        "stem_7x7": _conv(224, 3, 64, 7, 2, 3),
        "grey_to_6": _conv(224, 1, 6, 5, 1, 2),
        "patches_16x16": _conv(224, 3, 384, 16, 16),
        "conv_3x3": _conv(56, 64, 64, 3, 1, 1),
        "conv_3x3_deep": _conv(7, 512, 512, 3, 1, 1),
        "pointwise": _conv(28, 192, 64, 1),
        "grouped_by_4": _conv(56, 128, 128, 3, 1, 1, groups=32),
        "grouped_by_8": _conv(56, 256, 256, 3, 1, 1, groups=32),
        "grouped_by_24": _conv(28, 120, 120, 3, 1, 1, groups=5),
        "grouped_by_25": _conv(28, 100, 200, 1, groups=4),
        "depthwise_3x3": _conv(56, 144, 144, 3, 1, 1, groups=144),
        "depthwise_31x31": _conv(28, 64, 64, 31, 1, 15, groups=64),
        "depthwise_times_2": _conv(64, 64, 128, 3, 1, 1, groups=64),
        "max_pool": _on(nn.MaxPool2d(3, 2, 1), 1, 64, 112, 112),
        "average_pool": _on(nn.AvgPool2d(2), 1, 128, 56, 56),
        "global_pool": _on(nn.AdaptiveAvgPool2d(1), 1, 1280, 7, 7),
        "global_max": _on(lambda x: x.amax((2, 3)), 1, 256, 56, 56),
        "channel_max": _on(lambda x: x.max(1, keepdim=True)[0], 1, 256, 56, 56),
        "batch_norm": _on(nn.BatchNorm2d(64), 1, 64, 112, 112),
        "layer_norm": _on(nn.LayerNorm(768), 1, 197, 768),
        "channel_shuffle": _on(
            lambda x: x.view(1, 2, 58, 28, 28).transpose(1, 2).flatten(1, 2), 1, 116, 28, 28
        ),
        "shifted_windows": _on(lambda x: x.roll((-3, -3), (1, 2)), 1, 56, 56, 96),
        "prelu": _on(nn.PReLU(64), 1, 64, 112, 112),
        "mish": _on(nn.Mish(), 1, 64, 80, 80),
        "hardswish": _on(nn.Hardswish(), 1, 64, 80, 80),
        "elu": _on(nn.ELU(), 1, 64, 80, 80),
        "l2_normalize": _on(F.normalize, 1, 256, 60, 80),
        "antialiased": _resize((1, 3, 720, 1280), "bilinear", size=(224, 224), antialias=True),
        "unfold": _on(nn.Unfold(3, padding=1), 1, 32, 64, 64),
        "fold": _on(nn.Fold(64, 3, padding=1), 1, 288, 4096),
    },
    "detection": {
        "nearest_2x": _resize((1, 256, 40, 40), "nearest", scale_factor=2),
        "pyramid_pool": _on(nn.MaxPool2d(13, 1, 6), 1, 256, 20, 20),
        "concatenate": _on(lambda x: torch.cat([x, x[:, :64]], 1), 1, 128, 80, 80),
        "space_to_depth": _on(
            lambda x: torch.cat([x[..., i::2, j::2] for i in (0, 1) for j in (0, 1)], 1),
            1,
            3,
            640,
            640,
        ),
        "box_distribution": _on(lambda x: x.softmax(1), 1, 16, 4, 8400),
        "best_class": _on(lambda x: x.sigmoid().max(-1)[0], 1, 8400, 80),
        "top_300": _on(lambda x: x.topk(300)[0], 1, 72000),
        "box_overlaps": _on(
            lambda b: (
                (torch.min(b[:, None, 2:], b[:, 2:]) - torch.max(b[:, None, :2], b[:, :2]))
                .clamp(min=0)
                .prod(2)
            ),
            500,
            4,
        ),
        "decode_in_place": _on(_decode_in_place, 1, 3, 40, 40, 85),
        "grid_sample": lambda: (
            lambda x, at: F.grid_sample(x, at * 2 - 1, align_corners=False),
            randn(8, 32, 40, 40),
            rand(8, 300, 4, 2),
        ),
    },
    "segmentation": {
        "dilated": _conv(33, 256, 128, 3, 1, 12, 12),
        "up_2x2": _conv(64, 128, 64, 2, 2, kind=nn.ConvTranspose2d),
        "up_4x4": _conv(64, 64, 3, 4, 2, 1, kind=nn.ConvTranspose2d),
        "bilinear_4x": _resize((1, 21, 64, 64), "bilinear", scale_factor=4),
        "classes_softmax": lambda: (
            nn.Sequential(nn.Conv2d(16, 4, 1), nn.Softmax(1)),
            randn(1, 16, 256, 256),
        ),
        "pixel_argmax": _on(lambda x: x.argmax(1), 1, 21, 256, 256),
        "pool_to_6x6": _on(nn.AdaptiveAvgPool2d(6), 1, 256, 60, 60),
    },
    "super_resolution": {
        "pixel_shuffle": _on(nn.PixelShuffle(2), 1, 64, 96, 96),
        "conv_pixel_shuffle": _after_conv(nn.PixelShuffle(4), 48, 128),
        "bicubic_2x": _resize((1, 3, 224, 224), "bicubic", scale_factor=2),
        "reflection_pad": _on(nn.ReflectionPad2d(3), 1, 32, 128, 128),
        "from_rgb_9x9": _conv(128, 3, 32, 9, 1, 4),
        "to_rgb_9x9": _conv(128, 32, 3, 9, 1, 4),
        "instance_norm": _on(nn.InstanceNorm2d(64, affine=True), 1, 64, 128, 128),
        "to_bytes": _on(lambda x: (x.clamp(0, 1) * 255).round().byte(), 1, 3, 512, 512),
        "blur": _conv(256, 3, 3, 11, 1, 5, groups=3),
    },
    "diffusion": {
        "group_norm": _on(nn.GroupNorm(32, 128), 1, 128, 128, 128),
        "conv_group_norm": _after_conv(nn.GroupNorm(32, 320), 320, 64),
        "attention": _on(lambda x: F.scaled_dot_product_attention(x, x, x), 1, 8, 1024, 40),
        "geglu": _on(lambda x: x[..., :1280] * F.gelu(x[..., 1280:]), 1, 1024, 2560),
        "sinusoids": _on(lambda x: torch.cat([x.sin(), x.cos()], -1), 4096, 64),
        "variance": _on(lambda x: x.var(-1), 1024, 1024),
    },
    "audio": {
        "stft_400": lambda: (_stft, randn(160000), torch.hann_window(400)),
        "stft_1024": lambda: (_stft, randn(160000), torch.hann_window(1024)),
        "inverse_fft": _on(lambda x: torch.fft.irfft(torch.view_as_complex(x)), 600, 513, 2),
        "fft_2d": _on(_spectral_mix, 16, 128, 128, 2),
        "log_power": _on(lambda x: (x.pow(2).sum(-1) + 1e-6).log10(), 201, 1000, 2),
        "waveform_conv": _conv((32000,), 1, 256, 10, 5, kind=nn.Conv1d),
        "dilated_1d": _conv((8000,), 64, 64, 7, 1, 15, 5, kind=nn.Conv1d),
        "depthwise_1d": _conv((500,), 256, 256, 31, 1, 15, groups=256, kind=nn.Conv1d),
        "up_1d": _conv((400,), 256, 128, 16, 8, 4, kind=nn.ConvTranspose1d),
        "filter_bank": _conv((48000,), 1, 514, 512, 160, kind=nn.Conv1d),
        "overlap_add": _on(nn.Fold((1, 51968), (1, 1024), stride=(1, 256)), 1, 1024, 200),
        "angles": _on(lambda x: torch.atan2(x[0], x[1]), 2, 513, 400),
        "wrapped_phase": _on(lambda x: x % 1.5, 1, 48000, 9),
        "snake": _on(lambda x: x + x.sin().pow(2), 1, 64, 8000),
        "glu": _on(nn.GLU(1), 1, 512, 500),
        "pool_1d": _on(nn.MaxPool1d(3), 1, 64, 9000),
        "phase": _on(lambda x: x.cumsum(1), 1, 48000, 9),
        "log_softmax": _on(nn.LogSoftmax(-1), 500, 1025),
    },
    "volumes": {
        "conv_3d": _conv((16, 32, 32), 16, 32, 3, 1, 1, kind=nn.Conv3d),
        "up_3d": _conv((8, 16, 16), 64, 32, 2, 2, kind=nn.ConvTranspose3d),
        "trilinear_2x": _resize((1, 16, 16, 32, 32), "trilinear", scale_factor=2),
        "nearest_3d": _resize((1, 16, 16, 32, 32), "nearest", scale_factor=2),
        "max_pool_3d": _on(nn.MaxPool3d(2), 1, 16, 32, 64, 64),
        "average_pool_3d": _on(nn.AvgPool3d(3, 2, 1), 1, 16, 32, 64, 64),
        "adaptive_pool_3d": _on(nn.AdaptiveAvgPool3d(4), 1, 64, 16, 28, 28),
        "instance_norm_3d": _on(nn.InstanceNorm3d(16), 1, 16, 32, 64, 64),
    },
    "recommenders": {
        "embedding": lambda: (nn.Embedding(20000, 64), randint(20000, (256, 40))),
        "embedding_bag": lambda: (
            nn.EmbeddingBag(20000, 64, mode="sum"),
            randint(20000, (256, 40)),
        ),
        "interactions": _on(lambda x: x @ x.transpose(1, 2), 256, 27, 64),
        "field_pairs": _on(lambda x: torch.einsum("bhd,bmd->bhmd", x, x + 1), 64, 26, 16),
        "sum_of_fields": _on(lambda x: x.sum(1), 256, 40, 64),
        "cosines": _on(lambda x: F.cosine_similarity(x, x[:1]), 10000, 128),
        "distances": _on(lambda x: torch.cdist(x[:300], x[300:]), 2300, 64),
        "sort": _on(lambda x: x.sort(descending=True)[0], 1, 49152),
        "sort_rows": _on(lambda x: x.argsort(dim=-1, stable=True), 512, 64),
        "survival": _on(lambda x: x.sigmoid().cumprod(-1), 4096, 64),
    },
    "graphs": {
        "normals": _on(lambda x: torch.linalg.cross(x[0], x[1]), 2, 30000, 3),
        "neighbours": _edges(lambda x, edges: x[edges[0]], 64),
        "sum_of_messages": _edges(lambda x, e: torch.zeros_like(x).index_add(0, e[1], x[e[0]]), 64),
        "largest_message": _edges(_largest_message, 16),
        "gather": lambda: (
            lambda x, index: x.gather(1, index),
            randn(512, 1024),
            randint(1024, (512, 256)),
        ),
        "masked_softmax": _on(lambda x: x.masked_fill(x < 0, -1e9).softmax(-1), 1000, 1000),
    },
    "odd_shapes": {
        "one_pixel": _conv(1, 1024, 256, 1),
        "one_pixel_3x3": _conv(1, 256, 256, 3, 1, 1),
        "one_channel": _conv(256, 1, 1, 3, 1, 1),
        "to_one_channel": _conv(128, 64, 1, 3, 1, 1),
        "huge_kernel": _conv(64, 4, 4, 33, 1, 16),
        "one_row": _linear(1, 2048, 2048),
        "one_column": _linear(4096, 512, 1),
        "tall": _linear(50000, 16, 16),
        "three_inputs": _linear(20000, 3, 64),
        "deep": _linear(8, 50000, 8),
        "tiny_products": _on(lambda x: x @ x, 10000, 4, 4),
        "outer_product": _on(lambda x: x @ x.T, 1000, 1),
        "transpose": _on(lambda x: x.T.contiguous(), 1024, 1024),
        "sum_of_all": _on(torch.sum, 1000, 1000),
        "float64_linear": lambda: (nn.Linear(512, 512).double(), randn(128, 512).double()),
        "int64_product": lambda: (torch.mm, randint(9, (128, 256)), randint(9, (256, 256))),
    },
}
