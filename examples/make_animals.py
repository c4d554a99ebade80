"""Trains a tiny language model on six sentences, and exports animals.pte with a KV cache.

Needs torch and executorch. Running the result needs neither.
"""

from pathlib import Path

import torch
from executorch.exir import to_edge
from torch import Tensor, nn

SOUNDS = {"cow": "moo", "cat": "meow", "dog": "woof", "owl": "hoot", "pig": "oink", "bee": "buzz"}
CONTEXT, WIDTH, HEADS, ASCII = 24, 32, 4, 128


class Model(nn.Module):  # type: ignore[misc]
    """One layer of attention over characters."""

    def __init__(self) -> None:
        super().__init__()
        self.characters = nn.Embedding(ASCII, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.predict = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, ASCII))
        self.register_buffer("keys", torch.zeros(CONTEXT, WIDTH))
        self.register_buffer("values", torch.zeros(CONTEXT, WIDTH))

    def forward(self, text: Tensor, positions: Tensor) -> Tensor:
        x = self.characters(text) + self.positions(positions)
        queries, keys, values = self.project(x).chunk(3, dim=-1)
        if not self.training:
            self.keys[positions] = keys
            self.values[positions] = values
            keys, values = self.keys, self.values
        heads = (
            part.unflatten(-1, (HEADS, -1)).transpose(-2, -3) for part in (queries, keys, values)
        )
        is_seen = torch.arange(CONTEXT) <= positions[:, None]
        attended = nn.functional.scaled_dot_product_attention(*heads, is_seen)
        return self.predict(x + attended.transpose(-2, -3).flatten(-2))


def main() -> None:
    torch.manual_seed(0)
    sentences = [f"the {animal} says {sound}." for animal, sound in SOUNDS.items()]
    text = torch.tensor([list(sentence.ljust(CONTEXT + 1).encode()) for sentence in sentences])
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    for _ in range(400):
        optimizer.zero_grad()
        scores = model(text[:, :-1], torch.arange(CONTEXT))
        nn.functional.cross_entropy(scores.mT, text[:, 1:]).backward()
        optimizer.step()

    with torch.no_grad():
        program = torch.export.export(model.eval(), (torch.tensor([0]), torch.tensor([0])))
    Path(__file__).with_name("animals.pte").write_bytes(to_edge(program).to_executorch().buffer)


if __name__ == "__main__":
    main()
