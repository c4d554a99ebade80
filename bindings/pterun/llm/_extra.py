"""The libraries of the extra."""

import importlib
from typing import Any

from pterun.errors import UnsupportedError


def require(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"generating text needs {error.name}; install pterun with its extra, pterun[llm], "
            "or run: pip install tokenizers jinja2"
        ) from None
