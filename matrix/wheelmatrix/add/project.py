"""What a source says about its build, without running any of it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from setuptools.config.pyprojecttoml import load_file

from wheelmatrix.errors import MatrixError

# By the build requirement that gives it away.
_OTHER_TOOLS = {
    "cython": "Cython",
    "scikit-build": "scikit-build",
    "setuptools-rust": "Rust",
}
_CUDA_OPTION = re.compile(r'^\s*option\s*\(\s*(\w*CUDA)\s+"[^"]*"\s*(?:OFF\s*)?\)', re.M | re.I)
_CMAKE_INCLUDE = re.compile(r'^\s*include\s*\([^()]*?([\w-]+)(?:\.cmake)?"?\s*\)', re.M | re.I)
_USES_TORCH = re.compile(r"find_package\s*\(\s*Torch\b|^\s*(import|from) torch\b", re.MULTILINE)


@dataclass(frozen=True)
class Project:
    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        try:
            path = self.folder / "pyproject.toml"
            return dict(load_file(path)) if path.exists() else {}
        except ValueError as error:
            raise MatrixError(f"cannot read its pyproject.toml: {error}") from None

    @cached_property
    def build_requires(self) -> list[Requirement]:
        try:
            return list(map(Requirement, self.config.get("build-system", {}).get("requires", [])))
        except ValueError as error:
            raise MatrixError(f"cannot read its pyproject.toml: {error}") from None

    @property
    def backend(self) -> str:
        return str(
            self.config.get("build-system", {}).get("build-backend", "setuptools.build_meta")
        )

    @property
    def has_setup_py(self) -> bool:
        return (self.folder / "setup.py").is_file()

    @property
    def why_own_build(self) -> str | None:
        if not self.backend.startswith("setuptools."):
            return f"its build backend is {self.backend}"
        if not self.has_setup_py:
            return "it has no setup.py"
        names = (canonicalize_name(each.name) for each in self.build_requires)
        return next((f"it builds with {_OTHER_TOOLS[n]}" for n in names if n in _OTHER_TOOLS), None)

    def _texts(self, pattern: str) -> list[str]:
        paths = filter(Path.is_file, sorted(self.folder.glob(pattern)))
        return [path.read_text("utf-8", "replace") for path in paths]

    @property
    def has_cmake(self) -> bool:
        return any(self.folder.glob("**/CMakeLists.txt"))

    @property
    def has_cuda(self) -> bool:
        return any(self.folder.glob("**/*.cu")) or any(self.folder.glob("**/*.cu.cc"))

    @property
    def mentions_cuda(self) -> bool:
        texts = *self._texts("setup.py"), *self._texts("CMakeLists.txt")
        return any("cuda" in text.lower() for text in texts)

    @property
    def uses_torch(self) -> bool:
        is_declared = any(canonicalize_name(each.name) == "torch" for each in self.build_requires)
        texts = [*self._texts("setup.py"), *self._texts("CMakeLists.txt")]
        for module in _CMAKE_INCLUDE.findall("\n".join(self._texts("CMakeLists.txt"))):
            texts += self._texts(f"**/{module}.cmake")
        return is_declared or any(map(_USES_TORCH.search, texts))

    @property
    def may_find_torch(self) -> bool:
        """Some CMake file looks for it, though that may be an example's."""
        texts = *self._texts("**/CMakeLists.txt"), *self._texts("**/*.cmake")
        return any(map(_USES_TORCH.search, texts))

    @property
    def serves_every_python(self) -> bool:
        wheel = self.config.get("tool", {}).get("scikit-build", {}).get("wheel", {})
        return "py3" in str(wheel.get("py-api", "")).split(".")

    @property
    def cuda_options(self) -> list[str]:
        """CMake's switches for CUDA that are off unless they are set."""
        texts = self._texts("**/CMakeLists.txt")
        return list(dict.fromkeys(name for text in texts for name in _CUDA_OPTION.findall(text)))
