"""Generates text with a language model. It needs the extra `pterun[llm]`."""

from pterun.llm._answer import Answer, Figures, FullContextWarning
from pterun.llm._chat import Chat
from pterun.llm._model import Model, load

__all__ = ["Answer", "Chat", "Figures", "FullContextWarning", "Model", "load"]
