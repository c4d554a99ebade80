"""Turns a conversation into tokens, with a template that comes from outside and is not trusted."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from pterun.errors import FormatError, InputError
from pterun.llm._tokenizer import Tokenizer

# A noncharacter. The text on either side of it is tokenized apart.
_BREAK = "\ufdd0"


class _GenerationTag(jinja2.ext.Extension):
    """Marks the assistant's words for training, and here changes nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: object) -> NoReturn:
    raise InputError(f"the chat template refuses this conversation: {message}")


def _environment() -> jinja2.Environment:
    """With the settings and helpers that Hugging Face's templates are written for."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = lambda x, **how: json.dumps(x, **{"ensure_ascii": False} | how)
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
    return environment


class Template:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._label = f"the chat template in {tokenizer.path.parent}"
        source = tokenizer.chat_template()
        if source is None:
            raise InputError(
                f"{tokenizer.path.parent} has no chat template, in chat_template.jinja or "
                "tokenizer_config.json; a model that was not tuned to chat can only generate"
            )
        try:
            self._template = _environment().from_string(source)
        except (jinja2.TemplateError, RecursionError) as error:
            raise FormatError(f"{self._label} is not valid: {error}") from None
        starts = [
            f"(?<={re.escape(text[0])})(?={re.escape(text[1:])})"
            for text in tokenizer.special_strings()
            if len(text) > 1
        ]
        self._within_special_token = re.compile("|".join(starts) or "(?!)")

    def tokens(self, messages: Sequence[Mapping[str, Any]]) -> list[int]:
        """Those that ask for the next answer. No message's text becomes a special token."""
        guarded = [{**message, "content": self._guard(message)} for message in messages]
        try:
            text = self._template.render(
                messages=guarded, add_generation_prompt=True, **self._tokenizer.named_tokens()
            )
        except InputError:
            raise
        except Exception as error:  # Its expressions can raise anything.
            raise FormatError(f"{self._label} failed: {error}") from None
        encode = self._tokenizer.encode
        parts = text.split(_BREAK)
        return [token for part in parts for token in encode(part, adds_special_tokens=False)]

    def _guard(self, message: Mapping[str, Any]) -> str:
        content = message.get("content")
        if not isinstance(content, str):
            raise InputError(f"a message's content is {content!r}, but must be a string")
        return self._within_special_token.sub(_BREAK, content)
