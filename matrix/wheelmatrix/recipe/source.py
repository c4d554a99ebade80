"""The key `source`."""

import re
from dataclasses import dataclass

from packaging.utils import parse_sdist_filename

from wheelmatrix.fields import Field
from wheelmatrix.recipe.words import parse_line

# Each kind of source, and the key that pins it.
_PINS = {"pypi": "sha256", "archive": "sha256", "git": "commit", "folder": None}


@dataclass(frozen=True)
class Source:
    kind: str
    # A file's name on PyPI, a URL, or a path from the package's folder.
    location: str
    pin: str = ""

    def as_keys(self) -> dict[str, str]:
        pin_key = _PINS[self.kind]
        return {self.kind: self.location} | ({pin_key: self.pin} if pin_key else {})


def read_source(field: Field) -> Source:
    floating = dict.fromkeys(("branch", "tag", "ref"), "it can move; give the `commit`")
    fields = field.record(optional=[*_PINS, "sha256", "commit"], hints=floating)
    if len(kinds := [kind for kind in _PINS if kind in fields]) != 1:
        field.fail(f"needs exactly one of {', '.join(_PINS)}")
    pin_key = _PINS[kind := kinds[0]]
    for key in fields.keys() - {kind, pin_key}:
        fields[key].fail(f"has no meaning with `{kind}`")
    location = fields[kind].value(_parse_sdist if kind == "pypi" else parse_line)
    if not pin_key:
        return Source(kind, location)
    if pin_key not in fields:
        field.fail(f"needs the `{pin_key}`, so that the source cannot change")
    pin, digits = fields[pin_key].text().lower(), 40 if kind == "git" else 64
    if not re.fullmatch(f"[0-9a-f]{{{digits}}}", pin):
        fields[pin_key].fail(f"must be all {digits} hexadecimal digits; nothing else stays put")
    return Source(kind, location, pin)


def _parse_sdist(text: str) -> str:
    try:
        parse_sdist_filename(text)
    except ValueError:
        raise ValueError(f"{text!r} is not an sdist's file name, like demo-1.0.tar.gz") from None
    return text
