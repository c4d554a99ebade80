"""Whether the cell's own torch defines all that a wheel takes from torch."""

import hashlib
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

from wheelmatrix.cache import cached
from wheelmatrix.errors import MatrixError
from wheelmatrix.torch_wheel import TorchWheel
from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents, read_binary
from wheelmatrix.verify.linking import is_in_group, needs_from
from wheelmatrix.verify.report import Report
from wheelmatrix.verify.torch_pin import CPP_SYMBOL, torch_of

_OTHER_SYMBOL = re.compile(r"aoti_torch_|(_Z\d+)?THPV?[A-Za-z]")


class _Libraries:
    """Those of one torch. Each is downloaded when it is first asked about, and its symbols kept."""

    def __init__(self, torch: TorchWheel, stack: ExitStack) -> None:
        self._archive: Callable[[], zipfile.ZipFile] = cache(
            lambda: stack.enter_context(torch.open())
        )
        # An index's link has the file's hash in it. A local file has only its time.
        stamp = "" if torch.index else Path(torch.location).stat().st_mtime_ns
        self._key = hashlib.sha256(f"{torch.location} {stamp} {torch.cuda}".encode()).hexdigest()[
            :24
        ]
        self.sizes: dict[str, int] = self._remember("sizes", self._list)

    def _remember(self, name: str, find: Callable[[], object]) -> Any:
        def write(folder: Path) -> None:
            (folder / "value.json").write_text(json.dumps(find()))

        return json.loads((cached(f"torch/{self._key}/{name}", write) / "value.json").read_bytes())

    def _list(self) -> dict[str, int]:
        entries = self._archive().infolist()
        matches = ((re.fullmatch(r"torch/lib/(\w[\w.+-]*)", e.filename), e) for e in entries)
        return {match[1]: entry.compress_size for match, entry in matches if match}

    def _read(self, name: str) -> tuple[list[str], list[str]]:
        with self._archive().open(f"torch/lib/{name}") as member, tempfile.TemporaryFile() as file:
            shutil.copyfileobj(member, file, 1 << 20)
            file.flush()
            if not (binary := read_binary(name, file, name.endswith(".dll"), ())):
                raise MatrixError(f"torch's {name} is not a library")
        return [n for n in binary.needed if is_in_group("torch", n, binary)], sorted(
            binary.provides
        )

    def unresolved(self, symbols: set[str], needed: Iterable[str]) -> set[str]:
        """The smallest libraries come first, since the largest is seldom needed."""
        waiting, done = set(needed) & self.sizes.keys(), set[str]()
        while symbols and waiting:
            name = min(waiting, key=self.sizes.__getitem__)
            needs, provides = self._remember(name, partial(self._read, name))
            symbols = symbols.difference(provides)
            done.add(name)
            waiting = waiting.union(needs) & self.sizes.keys() - done
        return symbols


def _wanted(binary: Binary, wheel: Contents) -> set[str]:
    wanted = {
        name for name in binary.imports if CPP_SYMBOL.search(name) or _OTHER_SYMBOL.match(name)
    }
    return wanted.difference(*(other.provides for other in wheel.binaries))


def check_torch_symbols(wheel: Contents, setting: str, report: Report) -> None:
    linked = [binary for binary in wheel.binaries if needs_from("torch", binary, wheel)]
    if not linked or not wheel.torch_pin:
        return
    try:
        torch = torch_of(wheel, wheel.torch_pin, setting)
        with ExitStack() as stack:
            libraries = _Libraries(torch, stack)
            for binary in linked:
                needed = [binary.key(name) for name in needs_from("torch", binary, wheel)]
                lacked = [name for name in needed if name not in libraries.sizes]
                for name in lacked + sorted(libraries.unresolved(_wanted(binary, wheel), needed)):
                    message = f"needs {name}, which {torch.filename} does not have"
                    report.fault("torch-symbols", message, binary.path)
        report.notes.append(f"its torch symbols were looked up in {torch.filename}")
    except (MatrixError, OSError) as error:
        report.cannot_check("torch-symbols", f"{error}; --torch-index says where torch is")
