"""Well-known networks for signals, volumes, points, graphs and tables, and image generators."""

import itertools

import torch
from torch import nn
from torch.nn import functional


class _Residual(nn.Sequential):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def _reflected(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")
    return nn.Sequential(convolution, nn.InstanceNorm2d(outputs, affine=True))


def stylizer() -> nn.Sequential:
    """Johnson's network for style transfer."""
    blocks = (_Residual(_reflected(128, 128), nn.ReLU(), _reflected(128, 128)) for _ in range(5))
    return nn.Sequential(
        *(_reflected(3, 32, 9), nn.ReLU()),
        *(_reflected(32, 64, stride=2), nn.ReLU(), _reflected(64, 128, stride=2), nn.ReLU()),
        *blocks,
        *(nn.Upsample(scale_factor=2), _reflected(128, 64), nn.ReLU()),
        *(nn.Upsample(scale_factor=2), _reflected(64, 32), nn.ReLU()),
        nn.Conv2d(32, 3, 9, padding=4, padding_mode="reflect"),
    )


def dcgan() -> nn.Sequential:
    layers = [nn.ConvTranspose2d(100, 512, 4)]
    for inputs, outputs in ((512, 256), (256, 128), (128, 64), (64, 3)):
        layers += [nn.BatchNorm2d(inputs), nn.ReLU(), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)]
    return nn.Sequential(*layers, nn.Tanh())


def fsrcnn() -> nn.Sequential:
    layers = []
    for inputs, outputs, size in ((1, 56, 5), (56, 12, 1), *[(12, 12, 3)] * 4, (12, 56, 1)):
        layers += [nn.Conv2d(inputs, outputs, size, padding=size // 2), nn.PReLU(outputs)]
    return nn.Sequential(*layers, nn.ConvTranspose2d(56, 1, 9, 3, 4, 2))


def _volume_unit(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, 3, stride, 1)
    return nn.Sequential(convolution, nn.InstanceNorm3d(outputs, affine=True), nn.LeakyReLU())


class VolumeUNet(nn.Module):  # type: ignore[misc]
    """Of nnU-Net's kind."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_volume_unit(inputs, n, stride), _volume_unit(n, n))
            for inputs, n, stride in ((1, 16, 1), (16, 32, 2), (32, 64, 2), (64, 128, 2))
        )
        self.widen = nn.ModuleList(nn.ConvTranspose3d(2 * n, n, 2, 2) for n in (64, 32, 16))
        self.up = nn.ModuleList(_volume_unit(2 * n, n) for n in (64, 32, 16))
        self.classes = nn.Conv3d(16, 3, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skipped = [x := block(x) for block in self.down][:-1]
        for widen, block in zip(self.widen, self.up, strict=True):
            x = block(torch.cat([skipped.pop(), widen(x)], 1))
        return self.classes(x).softmax(1)


class ConvTasNet(nn.Module):  # type: ignore[misc]
    """Separates two voices. It has no PReLU, which the exporter for XNNPACK fails on in 1-D."""

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Conv1d(1, 256, 16, 8, bias=False)
        blocks = (
            _Residual(
                *(nn.Conv1d(128, 256, 1), nn.LeakyReLU(), nn.GroupNorm(1, 256)),
                nn.Conv1d(256, 256, 3, padding=2**i, dilation=2**i, groups=256),
                *(nn.LeakyReLU(), nn.GroupNorm(1, 256), nn.Conv1d(256, 128, 1)),
            )
            for i in range(8)
        )
        first, last = nn.Conv1d(256, 128, 1), nn.Conv1d(128, 512, 1)
        self.masks = nn.Sequential(nn.GroupNorm(1, 256), first, *blocks, nn.LeakyReLU(), last)
        self.decode = nn.ConvTranspose1d(256, 1, 16, 8, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.encode(x).relu()
        return self.decode(self.masks(x).sigmoid().view(2, 256, -1) * x)


class WaveNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Conv1d(1, 64, 1), nn.Conv1d(64, 256, 1)
        self.dilated = nn.ModuleList(nn.Conv1d(64, 128, 2, dilation=2**i) for i in range(10))
        self.mix = nn.ModuleList(nn.Conv1d(64, 128, 1) for _ in range(10))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, skips = self.first(x), []
        for dilated, mix in zip(self.dilated, self.mix, strict=True):
            signal, gate = dilated(functional.pad(x, (dilated.dilation[0], 0))).chunk(2, 1)
            change, skip = mix(signal.tanh() * gate.sigmoid()).chunk(2, 1)
            x = x + change
            skips.append(skip)
        return self.last(functional.relu(sum(skips)))


class PointNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.points = nn.Sequential()
        for inputs, outputs in ((3, 64), (64, 64), (64, 128), (128, 1024)):
            self.points.extend([nn.Conv1d(inputs, outputs, 1), nn.BatchNorm1d(outputs), nn.ReLU()])
        self.classes = nn.Sequential(nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 40))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.classes(self.points(x).max(2).values)


class GraphAttention(nn.Module):  # type: ignore[misc]
    """Two layers of eight heads."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(128, 128) for _ in range(2))
        self.ends = nn.Parameter(torch.randn(2, 2, 8, 16) / 4)

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        source, target = edges
        for layer, ends in zip(self.layers, self.ends, strict=True):
            x = layer(x).view(-1, 8, 16)
            scores = (x * ends[0]).sum(2)[source] + (x * ends[1]).sum(2)[target]
            weights = functional.leaky_relu(scores, 0.2).exp()
            totals = x.new_zeros(x.shape[:2]).index_add(0, target, weights)
            messages = x[source] * (weights / totals[target]).unsqueeze(2)
            x = functional.elu(torch.zeros_like(x).index_add(0, target, messages).flatten(1))
        return x


def _perceptron(*widths: int) -> nn.Sequential:
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(nn.Sequential(nn.Linear(*pair), nn.ReLU()) for pair in pairs))


class Dlrm(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(2000, 32) for _ in range(26))
        self.bottom = _perceptron(13, 512, 256, 32)
        self.top = nn.Sequential(_perceptron(32 + 351, 512, 256), nn.Linear(256, 1), nn.Sigmoid())
        self.register_buffer("pairs", torch.tril_indices(27, 27, -1))

    def forward(self, numbers: torch.Tensor, kinds: torch.Tensor) -> torch.Tensor:
        dense = self.bottom(numbers)
        rows = torch.stack([dense, *(table(kinds[:, i]) for i, table in enumerate(self.tables))], 1)
        products = (rows @ rows.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([dense, products], 1))
