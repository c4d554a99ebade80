"""What a wheel's Python code shows of how it loads its binaries. The code is read, never run."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import cached_property

from wheelmatrix.verify.archive import Archive
from wheelmatrix.verify.binary import installed_path

_MOST_BYTES = 4 << 20  # A larger file is a table.
_LOADS = re.compile(
    rb"\b(CDLL|WinDLL|PyDLL|LoadLibrary\w*|dlopen|\w*load_lib\w*|spec_from_file_location"
    rb"|ExtensionFileLoader|load_dynamic)\b"
)
_WORD = re.compile(rb"[a-z]+")
_LISTS = re.compile(rb"\b(r?glob|iglob|listdir|iterdir|scandir|walk)\(")
_STARTS_PROGRAMS = re.compile(rb"\b(subprocess|os\.(system|exec\w+|spawn\w+))\b")
_WIDENS_THE_SEARCH = {
    "linux": re.compile(rb"LD_LIBRARY_PATH|LD_PRELOAD"),
    "windows": re.compile(rb"add_dll_directory|(Add|Set)DllDirectory|[\"']PATH[\"']"),
}


def is_for_tests(path: str) -> bool:
    return bool(re.search(r"/(tests?|test_?data)/", path))


def module_name(path: str) -> str:
    folder, _, name = installed_path(path).rpartition("/")
    return f"{folder}/{name.partition('.')[0]}".strip("/").replace("/", ".")


class PythonCode:
    """The files are read when a check first doubts a binary, which is seldom."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._imports: dict[str, list[tuple[str, bool]]] = {}
        self._widens: dict[str, bool] = {}

    @cached_property
    def _files(self) -> dict[str, bytes]:
        return {
            path: self._archive.read(path)
            for path, size in self._archive.sizes.items()
            if path.endswith((".py", ".pth")) and size <= _MOST_BYTES and not is_for_tests(path)
        }

    @cached_property
    def _loaders(self) -> list[bytes]:
        return [text for text in self._files.values() if _LOADS.search(text)]

    @property
    def loads_by_path(self) -> bool:
        return bool(self._loaders)

    @cached_property
    def starts_programs(self) -> bool:
        return any(map(_STARTS_PROGRAMS.search, self._files.values()))

    @cached_property
    def shares_symbols(self) -> bool:
        """Whether it loads something so that later libraries see its symbols."""
        return any(b"RTLD_GLOBAL" in text for text in self._files.values())

    @cached_property
    def _words(self) -> set[bytes]:
        return {word for text in self._files.values() for word in _WORD.findall(text.lower())}

    def mentions(self, file_name: str) -> bool:
        """Code often puts a name together, so this looks only for the words of its stem."""
        stem = re.sub(r"^lib|(-[0-9a-f]{8,})?\..*", "", file_name.lower())
        words = _WORD.findall(stem.encode())
        return all(not self._words.isdisjoint([word, b"lib" + word]) for word in words)

    def may_load(self, library: str) -> bool:
        """Whether it loads libraries by their paths, and names this one or lists a folder."""
        return self.loads_by_path and (
            any(map(_LISTS.search, self._loaders)) or self.mentions(library)
        )

    def widens_the_search(self, system: str) -> bool:
        if system not in self._widens:
            self._widens[system] = any(map(_WIDENS_THE_SEARCH[system].search, self._files.values()))
        return self._widens[system]

    def imports(self, module: str) -> bool:
        return bool(self._imports_of(module))

    def can_do_without(self, module: str) -> bool:
        """Whether it imports the module, and always goes on if that fails."""
        return self.imports(module) and all(self._imports_of(module))

    def _imports_of(self, module: str) -> list[bool]:
        """For each statement that imports it, whether it is guarded."""
        last = module.rpartition(".")[2].encode()
        for path, text in self._files.items():
            if path not in self._imports and last in text:
                self._imports[path] = list(_imported(path, text))
        found = (each for imports in self._imports.values() for each in imports)
        return [is_guarded for name, is_guarded in found if name == module]


def _parse(text: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.parse("")  # It is a template, or is for another Python.


def submodules_needed(package: str, init: bytes) -> set[str]:
    """Those that its __init__.py cannot run without."""
    if re.search(rb"__path__\s*(\+?=|\.|\[.*\]\s*=)|sys\.(modules|meta_path)", init):
        return set()
    needed, bound = set[str](), set[str]()
    for node in _parse(init).body:
        names = _named_by(node, [package, "__init__"])
        if isinstance(node, ast.ImportFrom):
            # `from . import x` takes whatever the package has under that name already.
            may_be_anything = "*" in bound or "__getattr__" in bound
            is_submodule = names[0] == package and not may_be_anything
            names = (
                [n for n in names if n.rpartition(".")[2] not in bound]
                if is_submodule
                else names[:1]
            )
        needed |= {
            ".".join(name.split(".")[:2]) for name in names if name.startswith(f"{package}.")
        }
        bound |= {
            getattr(each, field, None) or ""
            for each in ast.walk(node)
            for field in ("id", "name", "asname")
        }
    return needed - {f"{package}.*"}


def _imported(path: str, text: bytes) -> Iterator[tuple[str, bool]]:
    nodes = list(ast.walk(_parse(text)))
    guards = [node for node in nodes if isinstance(node, ast.Try) and _goes_on(node)]
    guarded = {node for guard in guards for line in guard.body for node in ast.walk(line)}
    importer = module_name(path).split(".")
    for node in nodes:
        yield from ((name, node in guarded) for name in _named_by(node, importer))


def _goes_on(guard: ast.Try) -> bool:
    return any(not isinstance(handler.body[-1], ast.Raise) for handler in guard.handlers)


def _named_by(node: ast.AST, importer: list[str]) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        start = importer[: -node.level] if node.level else []
        base = ".".join([*start, *filter(None, [node.module])])
        return [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return []
