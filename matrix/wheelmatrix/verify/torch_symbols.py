"""Whether the cell's own torch defines all that a wheel takes from torch."""

import hashlib
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from wheelmatrix.cache import cached
from wheelmatrix.errors import MatrixError
from wheelmatrix.torch_wheel import TorchWheel
from wheelmatrix.verify.binary import UnloadableError
from wheelmatrix.verify.contents import Contents, read_binary
from wheelmatrix.verify.libraries import is_in_group, needs_from
from wheelmatrix.verify.report import Report
from wheelmatrix.verify.torch_pin import is_torchs, torch_of
from wheelmatrix.verify.undefined import Wanted, report_undefined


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


def check_torch_symbols(
    wheel: Contents, wanted: Sequence[Wanted], setting: str, report: Report
) -> None:
    if not wanted or not wheel.torch_pin:
        return
    try:
        torch = torch_of(wheel, wheel.torch_pin, setting)
        with ExitStack() as stack:
            libraries = _Libraries(torch, stack)
            for each in wanted:
                binary = each.binary
                needed = [binary.key(name) for name in needs_from("torch", binary, wheel)]
                lacked = [name for name in needed if name not in libraries.sizes]
                left = libraries.unresolved(each.symbols, each.libraries)
                is_windows = binary.system == "windows"
                torchs = {name for name in left if is_windows or is_torchs(name)}
                for name in lacked + sorted(torchs):
                    message = f"needs {name}, which {torch.filename} does not have"
                    report.fault("torch-symbols", message, binary.path)
                report_undefined(replace(each, symbols=left - torchs), wheel, report)
        report.notes.append(f"its torch symbols were looked up in {torch.filename}")
    except (MatrixError, OSError, UnloadableError) as error:
        report.cannot_check("torch-symbols", f"{error}; --torch-index says where torch is")
