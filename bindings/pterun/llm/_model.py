"""A program and its tokenizer."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

import pterun
from pterun import _native
from pterun._sources import File
from pterun.errors import InputError
from pterun.llm._answer import Answer
from pterun.llm._chat import Chat
from pterun.llm._extra import require
from pterun.llm._options import Options
from pterun.llm._tokenizer import Tokenizer

if TYPE_CHECKING:
    from typing_extensions import Self

    from pterun.llm._template import Template


class Model:
    """A language model. Its answers and chats share the weights, and may run at once."""

    def __init__(self, program: pterun.Program, tokenizer: str | os.PathLike[str]) -> None:
        self.program = program
        # The first answer or chat gets this one.
        self._unused = [program._generator()]
        self.vocabulary_size, self.context_length, start_token, end_tokens = self._unused[0].info()
        self._tokenizer = Tokenizer(tokenizer)
        self._tokenizer.check_fit(self.vocabulary_size)
        self.end_tokens = self._tokenizer.end_tokens() | set(end_tokens)
        known = self._tokenizer.named_token("bos_token")
        self._start_token = start_token if known is None else known

    def generate(self, prompt: str, **options: Any) -> Answer:
        """Continue the prompt, in which a special token's text stands for that token.

        The options are max_tokens, temperature, top_k, top_p, min_p, repetition_penalty, seed and
        stop.
        """
        checked = Options(**options)
        if not isinstance(prompt, str):
            raise InputError(f"the prompt is {prompt!r}, but must be a string")
        tokens = self._tokenizer.encode(prompt, adds_special_tokens=True)
        if not tokens and self._start_token >= 0:
            tokens = [self._start_token]
        return Answer(
            self._generator(),
            self._tokenizer,
            tokens,
            self.end_tokens,
            checked,
            continues_prompt=True,
        )

    def chat(self, system: str | None = None) -> Chat:
        """A new conversation, in the model's own chat template."""
        template = self._template
        return Chat(self._generator(), self._tokenizer, template, self.end_tokens, system)

    def close(self) -> None:
        """Close the program, and with it all answers and chats."""
        self.program.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @functools.cached_property
    def _template(self) -> Template:
        require("jinja2")
        from pterun.llm._template import Template

        return Template(self._tokenizer)

    def _generator(self) -> _native.Generator:
        try:
            return self._unused.pop()
        except IndexError:
            return self.program._generator()


def load(model: File, tokenizer: str | os.PathLike[str], **options: Any) -> Model:
    """Open a .pte, with the options of `pterun.load`.

    `tokenizer` is a Hugging Face tokenizer.json, or its folder.
    """
    return Model(pterun.load(model, **options), tokenizer)
