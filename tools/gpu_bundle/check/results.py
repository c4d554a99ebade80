"""What a worker is asked to do, and what it hands back: a line of JSON for each case."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

# The cells of a row of the part's table.
Figures = dict[str, float | str]
# Keys that are no columns. The report counts the cases of each kind, and keeps profiles apart.
KIND, PROFILE = "kind", "profile"
# For the case that is running at the deadline.
GRACE_SECONDS = 8


@dataclass
class Task:
    part: str
    data: str
    device: str
    torch_device: str
    pattern: str
    shard: int = 0
    shards: int = 1
    # The rest changes each time that a worker is started.
    results: str = ""
    deadline: float = 0  # By time.time(). No case starts after it.
    patience: float = 0  # Seconds after which a case is taken to hang.
    first: int = 0
    crashed_groups: list[str] = field(default_factory=list)


@dataclass
class Result:
    position: int
    total: int
    name: str
    group: str
    # A case is written as crashed before it starts, and again when it ends.
    state: Literal["passed", "failed", "crashed", "unavailable", "left out"]
    message: str = ""
    figures: Figures = field(default_factory=dict)


def read(path: Path) -> list[Result]:
    lines = path.read_text().split("\n")[:-1]
    return list({(r := Result(**json.loads(line))).position: r for line in lines}.values())
