"""A conversation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pterun import _native
from pterun.errors import InputError
from pterun.llm._answer import Answer
from pterun.llm._options import Options
from pterun.llm._tokenizer import Tokenizer

if TYPE_CHECKING:
    from pterun.llm._template import Template


class Chat:
    """Make one with `Model.chat`. It has a KV cache of its own, for one thread at a time."""

    def __init__(
        self,
        generator: _native.Generator,
        tokenizer: Tokenizer,
        template: Template,
        end_tokens: set[int],
        system: str | None,
    ) -> None:
        if not isinstance(system, str | None):
            raise InputError(f"system is {system!r}, but must be a string")
        self._generator = generator
        self._tokenizer = tokenizer
        self._template = template
        self._end_tokens = end_tokens
        self._messages = [] if system is None else [{"role": "system", "content": system}]
        self._last: tuple[dict[str, str], Answer] | None = None

    @property
    def messages(self) -> list[dict[str, str]]:
        """The roles and contents so far. Change the list to change what the model remembers."""
        if self._last:
            message, answer = self._last
            message["content"] = answer.text
            if answer.ending is not None:
                self._last = None
        return self._messages

    def say(self, text: str, **options: Any) -> Answer:
        """The model's answer, with the options of `Model.generate`. It closes the last answer.

        If it raises, the conversation is as it was.
        """
        checked, question = Options(**options), {"role": "user", "content": text}
        prompt = self._template.tokens([*self.messages, question])
        answer = Answer(
            self._generator,
            self._tokenizer,
            prompt,
            self._end_tokens,
            checked,
            continues_prompt=False,
        )
        if self._last:
            self._last[1].close()
        self._last = {"role": "assistant", "content": ""}, answer
        self._messages += [question, self._last[0]]
        return answer

    def close(self) -> None:
        """Free its KV cache."""
        self._generator.close()
