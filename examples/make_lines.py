"""Trains a small convolutional network to name the direction of a line, and exports lines.pte.

Needs torch and executorch. Running the result needs neither.
"""

from pathlib import Path

import torch
from executorch.exir import to_edge
from torch import Tensor, nn

SIZE = 16
LABELS = ["horizontal", "vertical", "falling diagonal", "rising diagonal"]


def noisy_lines(count: int) -> tuple[Tensor, Tensor]:
    y, x = torch.meshgrid(torch.arange(SIZE), torch.arange(SIZE), indexing="ij")
    distances = torch.stack([y - SIZE // 2, x - SIZE // 2, y - x, y + x - SIZE + 1])
    labels = torch.randint(len(LABELS), (count,))
    images = distances[labels] == torch.randint(-6, 7, (count, 1, 1))
    noise = torch.rand(count, 1, 1) * 0.3 * torch.randn(count, SIZE, SIZE)
    return (images + noise).unsqueeze(1), labels


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, len(LABELS)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(300):
        images, labels = noisy_lines(64)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    exported = torch.export.export(model.eval(), (torch.zeros(1, 1, SIZE, SIZE),))
    program = to_edge(exported, constant_methods={"labels": LABELS}).to_executorch()
    Path(__file__).with_name("lines.pte").write_bytes(program.buffer)


if __name__ == "__main__":
    main()
