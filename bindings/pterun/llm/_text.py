"""From a stream of tokens to a stream of text."""

from collections.abc import Callable, Iterable, Iterator, Sequence

_INCOMPLETE = "\ufffd"
# Enough to hold the start of a character, and a word before a space.
_CONTEXT_TOKENS = 8


def whole_characters(
    tokens: Iterable[int], prompt: Sequence[int], decode: Callable[[list[int]], str]
) -> Iterator[str]:
    """A token may end within a character, and its text may depend on the tokens before it."""
    window = _context(prompt, decode)
    given = len(decode(window))
    for token in tokens:
        window.append(token)
        text = decode(window)
        whole = text.rstrip(_INCOMPLETE)
        if len(whole) > given:
            yield whole[given:]
            given = len(whole)
        if whole == text and len(window) > 2 * _CONTEXT_TOKENS:
            window = _context(window, decode)
            given = len(decode(window))
    if rest := decode(window)[given:]:
        yield rest


def _context(tokens: Sequence[int], decode: Callable[[list[int]], str]) -> list[int]:
    """The last few. A decoder that falls back to bytes must not begin within a character."""
    starts = range(max(len(tokens) - _CONTEXT_TOKENS, 0), len(tokens))
    windows = (list(tokens[start:]) for start in starts)
    return next((window for window in windows if not decode(window).startswith(_INCOMPLETE)), [])


class StopStrings:
    """Cuts text before the first of some strings, and holds back what might begin one."""

    def __init__(self, strings: Sequence[str]) -> None:
        self._strings = strings
        self.has_stopped = False

    def apply(self, pieces: Iterable[str]) -> Iterator[str]:
        held = ""
        for piece in pieces:
            held += piece
            if found := [held.index(string) for string in self._strings if string in held]:
                self.has_stopped = True
                held = held[: min(found)]
                break
            if safe := self._safe_length(held):
                yield held[:safe]
                held = held[safe:]
        if held:
            yield held

    def _safe_length(self, text: str) -> int:
        for start in range(len(text)):
            if any(string.startswith(text[start:]) for string in self._strings):
                return start
        return len(text)
