"""One answer, as it is being written."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from pterun import _native
from pterun.llm._options import Options
from pterun.llm._text import StopStrings, whole_characters
from pterun.llm._tokenizer import Tokenizer

Ending: TypeAlias = Literal["end_token", "max_tokens", "full_context", "stop", "closed"]
# By pterun_ending.
_ENDINGS: tuple[Ending | None, ...] = (None, "end_token", "max_tokens", "full_context")


class FullContextWarning(UserWarning):
    """An answer was cut off, because the model's context has no room for more."""


class Figures(NamedTuple):
    reused_tokens: int = 0  # Of the prompt, from earlier turns.
    prompt_tokens: int = 0  # The rest of it.
    drawn_tokens: int = 0  # An end token counts.
    prompt_seconds: float = 0  # Until the first was drawn.
    answer_seconds: float = 0  # For the others.


class Answer(Iterator[str]):
    """Pieces of text, each computed when it is asked for.

    `text` and `tokens` are what it has given so far. `ending` is None until it is over.
    """

    def __init__(
        self,
        generator: _native.Generator,
        tokenizer: Tokenizer,
        prompt: list[int],
        end_tokens: set[int],
        options: Options,
        *,
        continues_prompt: bool,
    ) -> None:
        generator.start(prompt, options.sampling, int(options.max_tokens or 0), list(end_tokens))
        self.text = ""
        self._source = _Tokens(generator, is_empty=options.max_tokens == 0)
        self._stops = StopStrings(options.stop_strings)
        characters = whole_characters(
            self._source, prompt if continues_prompt else [], tokenizer.decode
        )
        self._pieces = self._stops.apply(characters)
        self.ending: Ending | None = None

    @property
    def tokens(self) -> list[int]:
        return self._source.given

    @property
    def figures(self) -> Figures:
        return self._source.figures

    def __next__(self) -> str:
        if self.ending is not None:
            raise StopIteration
        try:
            piece = next(self._pieces)
        except StopIteration:
            self._end("stop" if self._stops.has_stopped else self._source.ending)
            raise
        except BaseException:
            self.close()
            raise
        self.text += piece
        return piece

    def close(self) -> None:
        """Give no more."""
        if self.ending is None:
            self._end("closed")

    def _end(self, ending: Ending | None) -> None:
        self.ending = ending
        self._source.generator = None  # Its KV cache may be large.
        if ending == "full_context":
            message = "the context is full, so the answer is cut off; export with a longer one"
            warnings.warn(message, FullContextWarning, stacklevel=3)


class _Tokens(Iterator[int]):
    def __init__(self, generator: _native.Generator, *, is_empty: bool) -> None:
        self.generator: _native.Generator | None = generator
        self.given: list[int] = []
        self.figures = Figures()
        self.ending: Ending | None = "max_tokens" if is_empty else None

    def __next__(self) -> int:
        if self.ending is not None or self.generator is None:
            raise StopIteration
        token = self.generator.next()
        progress = self.generator.progress()
        self.ending, self.figures = _ENDINGS[progress[0]], Figures(*progress[1:])
        if token < 0:
            raise StopIteration
        self.given.append(token)
        return token
