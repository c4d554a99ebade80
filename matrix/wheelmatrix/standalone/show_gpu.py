"""Has torch say that there is a GPU, since many a setup.py builds CUDA code only then.

It runs in a build's own Python, at its start.
"""

import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace
from typing import Any


def answers(major: int, minor: int) -> dict[str, Any]:
    """For torch.cuda."""
    name = f"NVIDIA sm_{major}{minor}"
    return {
        "current_device": lambda: 0,
        "device_count": lambda: 1,
        "get_device_capability": lambda *_, **__: (major, minor),
        "get_device_name": lambda *_, **__: name,
        "get_device_properties": lambda *_, **__: SimpleNamespace(
            major=major, minor=minor, name=name
        ),
        "is_available": lambda: True,
    }


class _AfterTorch(MetaPathFinder):
    def __init__(self, major: int, minor: int) -> None:
        self._answers = answers(major, minor)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == "torch" else None
        if not spec:
            return None
        run = spec.loader.exec_module

        def run_and_pretend(module: ModuleType) -> None:
            run(module)
            vars(module.cuda).update(self._answers)

        spec.loader.exec_module = run_and_pretend
        return spec  # type: ignore[no-any-return]


def install(major: int, minor: int) -> None:
    sys.meta_path.insert(0, _AfterTorch(major, minor))
