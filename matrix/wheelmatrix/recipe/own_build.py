"""The key `own_build`: how to run a package's PEP 517 backend."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from wheelmatrix.arch import Arch, parse_arch
from wheelmatrix.fields import Field
from wheelmatrix.recipe.words import parse_count, parse_line, parse_path

_MOST_JOBS = 1024


@dataclass(frozen=True)
class OwnBuild:
    subdirectory: str = "."
    environment: dict[str, str] = field(default_factory=dict)
    config_settings: dict[str, str] = field(default_factory=dict)
    # What torch says that the machine has. None is the first of the arch list.
    gpu: Arch | None = None
    # None is as many as the cores and the memory allow.
    jobs: int | None = None
    # False if it compiles none, so that the gate expects none.
    device_code: bool = True


def read_own_build(given: Field | None) -> OwnBuild:
    if not given or given.switch() is not None:
        return OwnBuild()
    keys = "subdirectory", "environment", "config_settings", "gpu", "jobs", "device_code"
    fields = given.record(optional=keys)

    def texts(key: str, parse_name: Callable[[str], str]) -> dict[str, str]:
        """A list is joined with spaces. One of which no item applies sets nothing."""
        entries = fields[key].mapping(parse_name) if key in fields else {}
        return {
            name: " ".join(item.text() and item.value(parse_line) for item in items)
            for name, value in entries.items()
            if (items := value.items())
        }

    folder, gpu, jobs = (fields.get(key) for key in ("subdirectory", "gpu", "jobs"))
    return OwnBuild(
        subdirectory=folder.value(parse_path) if folder else ".",
        environment=texts("environment", _parse_variable),
        config_settings=texts("config_settings", parse_line),
        gpu=gpu.value(parse_arch) if gpu else None,
        jobs=jobs.value(lambda text: parse_count(text, _MOST_JOBS)) if jobs else None,
        device_code=fields["device_code"].boolean() if "device_code" in fields else True,
    )


def _parse_variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        raise ValueError(f"{text!r} is not the name of a variable")
    return text
