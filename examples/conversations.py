"""Serves several conversations at once from one program, which holds its weights once.

animals.pte is a tiny language model with a KV cache. It takes a character and its position, and
scores the next one. make_animals.py trains it.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import pterun


@dataclass
class Conversation:
    session: pterun.Session  # Holds the KV cache of `text`.
    text: str = ""

    def read(self, words: str) -> str:
        """Add the words, and return the character that is likeliest to follow."""
        for character in words:
            [scores] = self.session(np.array([ord(character)]), np.array([len(self.text)]))
            self.text += character
        return chr(scores.argmax())

    def complete(self, words: str) -> str:
        while not self.text.endswith("."):
            words = self.read(words)
        return self.text

    def branch(self) -> Conversation:
        return Conversation(self.session.copy(), self.text)


def main() -> None:
    with pterun.load(Path(__file__).with_name("animals.pte")) as program:
        # What all conversations begin with is computed once.
        prompt = Conversation(program.session())
        prompt.read("the ")

        def serve(request: str) -> str:
            return prompt.branch().complete(request)

        with ThreadPoolExecutor() as threads:
            for answer in threads.map(serve, ["dog", "owl", "cat", "bee"]):
                print(answer)


if __name__ == "__main__":
    main()
