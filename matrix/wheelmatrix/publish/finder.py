"""The "find your wheel" page."""

import json

from packaging.version import Version

from wheelmatrix.axes import PLATFORMS, parse_python
from wheelmatrix.publish.catalog import Catalog
from wheelmatrix.publish.pages import EVERYTHING, FILES, channel_of
from wheelmatrix.settings import locate
from wheelmatrix.wheel_name import WheelName


def _project(project: str, names: list[WheelName], catalog: Catalog) -> dict[str, object]:
    names = sorted(names, key=lambda name: name.version)
    entries = [catalog.wheels[name.filename] for name in names]
    return {
        "name": project,
        "summary": entries[-1].summary,
        "wheels": [
            {"file": name.filename, "version": str(name.version), "gpus": [*entry.gpus.items()]}
            for name, entry in zip(names, entries, strict=True)
        ],
        # The newest wins.
        "served": {cell: index for index, entry in enumerate(entries) for cell in entry.cells},
        "hasCuda": any(name.cuda for name in names),
        "reasons": catalog.reasons.get(project, {}),
    }


def finder_page(catalog: Catalog) -> str:
    by_project: dict[str, list[WheelName]] = {}
    for name in map(WheelName.parse, sorted(catalog.wheels)):
        by_project.setdefault(name.project, []).append(name)
    axes = {
        "platform": [platform.name for platform in PLATFORMS],
        "cuda": sorted({row.split()[0] for row in catalog.rows}, key=Version),
        "torch": sorted({row.split()[1] for row in catalog.rows}, key=Version),
        "python": sorted(
            {python for own in catalog.rows.values() for python in own}, key=parse_python
        ),
    }
    data = {
        "axes": axes,
        "rows": {
            row: {"pythons": own, "channel": channel_of(row)} for row, own in catalog.rows.items()
        },
        "everything": EVERYTHING,
        "files": FILES,
        "projects": [_project(project, names, catalog) for project, names in by_project.items()],
    }
    # With no "<" in it, no package's text can end the element that holds it.
    text = json.dumps(data, sort_keys=True, separators=(",", ":")).replace("<", "\\u003c")
    return locate("finder.html", None).read_text(encoding="utf-8").replace("{data}", text)
