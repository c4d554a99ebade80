"""What the actions that compile one source are told."""

import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from wheelmatrix.standalone.failure import explain

_MARKER = re.compile(r'^# \d+ "(.*)".*', re.MULTILINE)


@dataclass(frozen=True)
class Job:
    # Without Python's headers or an output. Its last word is the source.
    command: list[str]
    compiler: str
    # The include folders of torch, CUDA and the build requirements, which `command` has.
    libraries: list[str]
    # The words of `command` that only tell the preprocessor about torch.
    for_torch: list[str]
    # torch's include folder, if it has one.
    torch: str | None
    # The include folders of the Pythons that it is for, oldest first.
    pythons: list[str]
    share: bool
    # An object, which is empty if this action leaves the work to another.
    out: str
    # What an action passes on to the next, and that of the one before.
    notes: str | None = None
    earlier_notes: str | None = None
    earlier_out: str | None = None
    # The cell, and the command that builds it.
    description: str = ""
    repeat: str = ""

    @classmethod
    def read(cls, path: str) -> "Job":
        return cls(**json.loads(Path(path).read_bytes()))

    @property
    def source(self) -> str:
        return self.command[-1]

    @property
    def work(self) -> Path:
        return Path(f"{self.out}.work")

    def with_python(self, folder: str) -> list[str]:
        return [*self.command[:-1], "-isystem", folder, self.source]

    def is_a_librarys(self, name: str) -> bool:
        return name.startswith(tuple(f"{each}/" for each in (*self.libraries, self.pythons[0])))

    def is_the_compilers(self, name: str) -> bool:
        programs = self.compiler, self.command[0]
        return name.startswith(tuple(os.path.dirname(os.path.dirname(p)) + "/" for p in programs))

    def is_own(self, name: str) -> bool:
        return not self.is_a_librarys(name) and not self.is_the_compilers(name)

    def own_text(self, preprocessed: str) -> str:
        _, *rest = _MARKER.split(preprocessed)
        is_own = {name: self.is_own(os.path.normpath(name)) for name in set(rest[::2])}
        return "".join(t for name, t in zip(rest[::2], rest[1::2], strict=True) if is_own[name])

    def fail(self, output: str) -> NoReturn:
        sys.exit(explain(output, self.description, self.repeat))
