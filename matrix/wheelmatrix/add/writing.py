"""A draft's keys as the text of package.yml."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    """Lists of plain words go on one line, and nothing is written as an alias."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_words(self, words: list[Any]) -> yaml.Node:
        are_plain = all(isinstance(word, str) and " " not in word for word in words)
        is_short = are_plain and len(", ".join(words)) < 76
        return self.represent_sequence("tag:yaml.org,2002:seq", words, flow_style=is_short)


_Dumper.add_representer(list, _Dumper.represent_words)


def as_text(keys: Mapping[str, object], heading: Sequence[str], notes: Sequence[str]) -> str:
    lines = []
    for start, text in [*(("# ", line) for line in heading), *(("# Note: ", n) for n in notes)]:
        printable = text if text.isprintable() else repr(text)
        lines += textwrap.wrap(printable, 100, initial_indent=start, subsequent_indent="#   ")
    body = yaml.dump(dict(keys), Dumper=_Dumper, sort_keys=False, width=100, allow_unicode=True)
    return "\n".join([*lines, body])
