"""The pages that installers read: PEP 503 HTML, and PEP 691 JSON beside it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from html import escape

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelmatrix.axes import admits, cuda_tag
from wheelmatrix.publish.catalog import Catalog, Entry
from wheelmatrix.wheel_name import WheelName

# It lists every wheel.
EVERYTHING = "simple"
_API_VERSION = "1.1"


def channel_of(row: str) -> str:
    cuda, torch = row.split()
    return f"{cuda_tag(Version(cuda))}/torch{torch}"


def _channels(catalog: Catalog) -> dict[str, dict[str, list[WheelName]]]:
    """Each one's wheels, by project."""
    channels: dict[str, dict[str, list[WheelName]]] = {
        channel: defaultdict(list) for channel in (EVERYTHING, *map(channel_of, catalog.rows))
    }
    channel_of_row = {row: channel_of(row) for row in catalog.rows}

    @cache
    def rows_admitted(required: str) -> list[str]:
        torches = SpecifierSet(required)
        return [row for row in catalog.rows if admits(torches, Version(row.split()[1]))]

    for filename, entry in sorted(catalog.wheels.items()):
        name = WheelName.parse(filename)
        rows = {" ".join(cell.split()[1:-1]) for cell in entry.cells}
        if not name.cuda:
            pythons = {cell.split()[-1] for cell in entry.cells}
            admitted = rows_admitted(entry.requires_torch)
            rows = {row for row in admitted if not pythons.isdisjoint(catalog.rows[row])}
        for channel in (EVERYTHING, *(channel_of_row[row] for row in rows)):
            channels[channel][name.project].append(name)
    return channels


def _html(title: str, links: Iterable[tuple[str, Mapping[str, str]]]) -> str:
    anchors = "".join(
        "<a {}>{}</a><br>\n".format(
            " ".join(f'{key}="{escape(value)}"' for key, value in attributes.items() if value),
            escape(text),
        )
        for text, attributes in links
    )
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta name="pypi:repository-version" content="{_API_VERSION}">\n'
        f"<title>{escape(title)}</title>\n</head>\n<body>\n{anchors}</body>\n</html>\n"
    )


def _json(**fields: object) -> str:
    return json.dumps({"meta": {"api-version": _API_VERSION}, **fields}, indent=1) + "\n"


def _link(url: str, entry: Entry) -> dict[str, str]:
    metadata = "" if entry.stored_at else f"sha256={entry.metadata_sha256}"
    return {
        "href": f"{url}#sha256={entry.sha256}",
        "data-requires-python": entry.requires_python,
        # The second is the name in PEP 658, which PEP 714 replaced.
        "data-core-metadata": metadata,
        "data-dist-info-metadata": metadata,
    }


def _file(filename: str, url: str, entry: Entry) -> dict[str, object]:
    return {
        "filename": filename,
        "url": url,
        "hashes": {"sha256": entry.sha256},
        "core-metadata": not entry.stored_at and {"sha256": entry.metadata_sha256},
        "size": entry.size,
        **({"requires-python": entry.requires_python} if entry.requires_python else {}),
    }


def pages(catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Each path and its text. A page comes after all that it links to."""
    for channel, projects in _channels(catalog).items():
        root = "../" * (channel.count("/") + 2)
        for project, names in projects.items():
            files = [
                (name.filename, catalog.address(name.filename, root), catalog.wheels[name.filename])
                for name in names
            ]
            links = [(filename, _link(url, entry)) for filename, url, entry in files]
            versions = list(map(str, sorted({name.version for name in names})))
            listed = [_file(*file) for file in files]
            yield f"{channel}/{project}/index.html", _html(f"Links for {project}", links)
            yield (
                f"{channel}/{project}/index.json",
                _json(name=project, versions=versions, files=listed),
            )
        links = [(project, {"href": f"{project}/"}) for project in sorted(projects)]
        yield f"{channel}/index.html", _html(channel, links)
        yield f"{channel}/index.json", _json(projects=[{"name": name} for name in sorted(projects)])
