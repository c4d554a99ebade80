"""A Hugging Face tokenizer, and the files beside it."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from pterun.errors import FileError, FormatError, InputError
from pterun.llm._extra import require_tokenizers

_NAMED_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token")


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise FormatError(f"{path}: is not UTF-8 text, as a tokenizer's files must be") from None


def _read_settings(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        settings = json.loads(_read_text(path))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path}: is not JSON: {error}") from None
    if not isinstance(settings, dict):
        raise FormatError(f"{path}: must hold a JSON object")
    return settings


class Tokenizer:
    def __init__(self, given: str | os.PathLike[str]) -> None:
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"the tokenizer is {given!r}, but must be a folder or tokenizer.json")
        path = Path(os.path.expanduser(given))
        self.path = path / "tokenizer.json" if path.is_dir() else path
        if self.path.suffix == ".model" or not self.path.is_file():
            raise FileError(
                f"{given}: is no tokenizer.json, and no folder with one. transformers writes it: "
                "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)"
            )
        library, text = require_tokenizers(), _read_text(self.path)
        try:
            self._inner = library.Tokenizer.from_str(text)
        except Exception as error:  # The library has no class of its own.
            raise FormatError(f"{self.path}: is not a valid tokenizer.json: {error}") from None
        # Files that were saved after training may ask for both.
        self._inner.no_truncation()
        self._inner.no_padding()
        self._settings = self._beside("special_tokens_map") | self._beside("tokenizer_config")

    def encode(self, text: str, *, adds_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"the text is not valid Unicode, at character {error.start}") from None
        tokens: list[int] = self._inner.encode(text, add_special_tokens=adds_special_tokens).ids
        return tokens

    def decode(self, tokens: list[int]) -> str:
        """Special tokens give no text."""
        text: str = self._inner.decode(tokens)
        return text

    def special_strings(self) -> list[str]:
        added = self._inner.get_added_tokens_decoder().values()
        return [token.content for token in added if token.special]

    def named_tokens(self) -> dict[str, str]:
        """Such as eos_token."""
        entries = {name: self._settings.get(name) for name in _NAMED_TOKENS}
        texts = {k: v.get("content") if isinstance(v, dict) else v for k, v in entries.items()}
        return {name: text for name, text in texts.items() if isinstance(text, str)}

    def named_token(self, name: str) -> int | None:
        text = self.named_tokens().get(name)
        return None if text is None else self._inner.token_to_id(text)

    def end_tokens(self) -> set[int]:
        listed = (self._beside("generation_config") or self._beside("config")).get("eos_token_id")
        tokens = [
            *(listed if isinstance(listed, list) else [listed]),
            self.named_token("eos_token"),
        ]
        return {token for token in tokens if isinstance(token, int) and 0 <= token < 2**63}

    def chat_template(self) -> str | None:
        if (path := self.path.with_name("chat_template.jinja")).exists():
            return _read_text(path)
        template = (self._beside("chat_template") | self._settings).get("chat_template")
        if isinstance(template, list):
            entries = (entry for entry in template if isinstance(entry, dict))
            template = next(
                (e.get("template") for e in entries if e.get("name") == "default"), None
            )
        return template if isinstance(template, str) else None

    def check_fit(self, vocabulary_size: int) -> None:
        """A model may lack some added tokens, or pad its table a little, to a round size."""
        fewest = self._inner.get_vocab_size(with_added_tokens=False)
        size = self._inner.get_vocab_size()
        is_padded = vocabulary_size % 8 == 0 and size < vocabulary_size <= size * 1.05 + 64
        if not is_padded and not fewest <= vocabulary_size <= size:
            raise InputError(
                f"the tokenizer does not fit the model: {self.path} has {size} tokens, but the "
                f"model knows {vocabulary_size}; give the one that the model was trained with"
            )

    def _beside(self, stem: str) -> dict[str, Any]:
        return _read_settings(self.path.with_name(f"{stem}.json"))
