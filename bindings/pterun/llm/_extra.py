"""The libraries of the extra."""

import importlib
from typing import Any

from pterun.errors import UnsupportedError

_INSTALL = 'pip install "tokenizers<1" jinja2'


def require(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"generating text needs {error.name}; install pterun with its extra, pterun[llm], "
            f"or run: {_INSTALL}"
        ) from None


def require_tokenizers() -> Any:
    """Version 1 has another API."""
    library = require("tokenizers")
    if not library.__version__.startswith("0."):
        raise UnsupportedError(
            f"generating text needs tokenizers below 1, not {library.__version__}; run: {_INSTALL}"
        )
    return library
