"""Imports a pretended package, and answers for the parts of it that nobody wrote down."""

from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock


class Dummies(MetaPathFinder, Loader):
    """What setup.py uses is a dummy, and what it only asks about is absent.

    It asks in order to find another vendor's build: hasattr(torch, "is_mlu_available").
    """

    def __init__(self, known: dict[str, dict[str, Any]]) -> None:
        self._known = known
        self.made_up: set[str] = set()
        self.denied: set[str] = set()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_ours = name.partition(".")[0] in self._known
        return ModuleSpec(name, self, is_package=True) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        if (name := module.__name__) not in self._known:
            self.made_up.add(name)
        vars(module).update(self._known.get(name, {}), __getattr__=partial(self._make_up, name))

    def _make_up(self, module: str, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.made_up.add(f"{module}.{name}")
        return MagicMock(name=f"{module}.{name}")

    def _denies(self, owner: object, name: str) -> bool:
        if isinstance(owner, ModuleType) and owner.__loader__ is self and name not in vars(owner):
            self.denied.add(f"{owner.__name__}.{name}")
            return True
        return False

    def builtins(self) -> dict[str, Any]:
        """For setup.py's globals."""

        def has(owner: object, name: str) -> bool:
            return not self._denies(owner, name) and hasattr(owner, name)

        def get(owner: object, name: str, *default: Any) -> Any:
            if default and self._denies(owner, name):
                return default[0]
            return getattr(owner, name, *default)

        return {"getattr": get, "hasattr": has}
