"""Well-known networks that no package of the benchmarks has."""

import torch
from torch import nn
from torch.nn import functional


def _twice(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()),
    )


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        widths = 128, 64, 32, 16
        self.down = nn.ModuleList(map(_twice, (3, 16, 32, 64), widths[::-1]))
        self.bottom = _twice(128, 256)
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, stride=2) for n in widths)
        self.up = nn.ModuleList(_twice(2 * n, n) for n in widths)
        self.classes = nn.Conv2d(16, 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skipped = []
        for block in self.down:
            skipped.append(block(x))
            x = functional.max_pool2d(skipped[-1], 2)
        x = self.bottom(x)
        for widen, block in zip(self.widen, self.up, strict=True):
            x = block(torch.cat([skipped.pop(), widen(x)], 1))
        return self.classes(x)


def _unit(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class _Stage(nn.Module):  # type: ignore[misc]
    """Half of its channels pass through the blocks, and all that they give is joined."""

    def __init__(self, inputs: int, outputs: int, blocks: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = _unit(inputs, outputs), _unit((2 + blocks) * half, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(blocks)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):  # type: ignore[misc]
    """Of the size and kind of the smallest YOLO models."""

    def __init__(self) -> None:
        super().__init__()
        stem = _unit(3, 16, 3, 2), _unit(16, 32, 3, 2), _Stage(32, 32)
        self.fine = nn.Sequential(*stem, _unit(32, 64, 3, 2), _Stage(64, 64, 2))
        self.middle = nn.Sequential(_unit(64, 128, 3, 2), _Stage(128, 128, 2))
        self.coarse = nn.Sequential(_unit(128, 256, 3, 2), _Stage(256, 256), _unit(256, 128))
        self.pooled = _unit(512, 256)
        self.up = nn.ModuleList([_Stage(384, 128), _Stage(192, 64)])
        self.heads = nn.ModuleList(
            nn.Sequential(_unit(n, 80, 3), _unit(80, 80, 3), nn.Conv2d(80, 84, 1))
            for n in (256, 128, 64)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        middle = self.middle(fine := self.fine(x))
        pools = [self.coarse(middle)]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        levels = [self.pooled(torch.cat(pools, 1))]
        for stage, skipped in zip(self.up, (middle, fine), strict=True):
            larger = functional.interpolate(levels[-1], scale_factor=2.0)
            levels.append(stage(torch.cat([larger, skipped], 1)))
        scores = [head(x).flatten(2) for head, x in zip(self.heads, levels, strict=True)]
        return torch.cat(scores, 2).sigmoid()


class _DenseBlock(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(64 + 32 * i, 32, 3, padding=1) for i in range(4))
        self.last = nn.Conv2d(192, 64, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = [x]
        for layer in self.layers:
            parts.append(functional.leaky_relu(layer(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * self.last(torch.cat(parts, 1))


def upscaler() -> nn.Sequential:
    """Three of ESRGAN's dense blocks, and twice the size."""
    return nn.Sequential(
        nn.Conv2d(3, 64, 3, padding=1),
        *(_DenseBlock() for _ in range(3)),
        *(nn.Upsample(scale_factor=2), nn.Conv2d(64, 64, 3, padding=1), nn.LeakyReLU(0.2)),
        nn.Conv2d(64, 3, 3, padding=1),
    )
