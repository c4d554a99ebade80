"""Bars of each engine's speed on each model."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

_COLOURS = ["#0b5cad", "#6fb1e8", "#555555", "#999999", "#cccccc"]


def draw(speeds: dict[str, dict[str, float]], path: Path) -> None:
    axes: Any = Figure(figsize=(9, 3.6), layout="constrained").subplots()
    for index, (engine, colour) in enumerate(
        zip(next(iter(speeds.values())), _COLOURS, strict=True)
    ):
        places = np.arange(len(speeds)) + (index - 2) / 6
        axes.bar(
            places, [row[engine] for row in speeds.values()], 1 / 6, label=engine, color=colour
        )
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set(xticks=range(len(speeds)), xticklabels=speeds, ylabel="Speed (fastest peer = 1)")
    axes.figure.legend(loc="outside upper center", ncols=len(_COLOURS), frameon=False)
    axes.figure.savefig(path)
