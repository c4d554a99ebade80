"""Printing text that came from a file."""


def escaped(text: str) -> str:
    """Names come from the file, so they must not reach the terminal as control codes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def label(head: str, name: str | None) -> str:
    """As in "input 1 (mask)"."""
    return f"{head} ({escaped(name)})" if name else head
