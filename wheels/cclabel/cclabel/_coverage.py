"""Which wheel to use on a GPU that this one has no code for."""

import json
import re
from pathlib import Path
from typing import Any

Capability = tuple[int, int]

_ORIN = (8, 7)
# From this CUDA line on, PyTorch counts sm_80 code as covering Orin.
_ORIN_RUNS_SM_80 = 13.2


def explain(index: int, capability: Capability) -> str:
    # The build lists the wheels of this platform.
    build = json.loads(Path(__file__).with_name("_wheels.json").read_bytes())
    others = build["wheels"]
    own = others.pop(build["installed"])
    major, minor = capability
    problem = (
        f"cclabel: GPU {index} is sm_{major}{minor}, but {build['installed']} has no code that it "
        f"can load, only {' '.join(own['arch_list'])}."
    )
    if suitable := [name for name, wheel in others.items() if _has_cubin(wheel, capability)]:
        nearest = min(
            suitable, key=lambda name: abs(float(others[name]["cuda"]) - float(own["cuda"]))
        )
        return f"{problem} Install {nearest}."
    return f"{problem} Nor has another wheel; build one with {major}.{minor} in its arch list."


def _has_cubin(wheel: dict[str, Any], capability: Capability) -> bool:
    """A cubin runs on later minors of its major, unless it is for one chip, as 9.0a is."""
    for major, minor, suffix in re.findall(r"(\d+)\.(\d)(a?)", " ".join(wheel["arch_list"])):
        sm = int(major), int(minor)
        must_match = suffix or (capability == _ORIN and float(wheel["cuda"]) < _ORIN_RUNS_SM_80)
        if sm == capability or (not must_match and sm[0] == capability[0] and sm < capability):
            return True
    return False
