"""A plan as a table, as JSON and as a GitHub Actions matrix."""

import json
from collections import Counter
from collections.abc import Callable
from itertools import groupby

from wheelmatrix.axes import Platform
from wheelmatrix.errors import MatrixError
from wheelmatrix.grid import Cell, Status, Wheel, wheels_to_build

# GitHub refuses a matrix with more.
MAX_GITHUB_JOBS = 256


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _worker(cell: Cell) -> Platform | None:
    return cell.wheel.worker if cell.wheel and cell.status is Status.BUILD else None


def _axes(subject: Cell | Wheel) -> dict[str, object]:
    return {
        "package": subject.package.name,
        "platform": subject.platform.name,
        "cuda": _text(subject.cuda),
        "torch": _text(subject.torch),
        "python": _text(subject.python),
    }


def as_json(cells: list[Cell]) -> str:
    objects = [
        {
            **_axes(cell),
            "status": cell.status.value,
            "reason": cell.reason,
            "arch_list": list(map(str, cell.wheel.arch_list)) if cell.wheel else [],
            "wheel": cell.wheel.filename if cell.wheel else None,
            "worker": _text(_worker(cell)),
        }
        for cell in cells
    ]
    return "[\n" + ",\n".join(map(json.dumps, objects)) + "\n]"


def as_github_matrix(cells: list[Cell]) -> str:
    """One job for each wheel to build, on one line, as $GITHUB_OUTPUT wants it."""
    jobs = [
        {
            **_axes(wheel),
            "arch_list": " ".join(map(str, wheel.arch_list)),
            "wheel": wheel.filename,
            "target": wheel.target,
            "bazel_platform": wheel.platform.bazel_name,
            "worker": _text(wheel.worker),
        }
        for wheel in wheels_to_build(cells)
    ]
    if len(jobs) > MAX_GITHUB_JOBS:
        raise MatrixError(
            f"{len(jobs)} wheels are more than GitHub's limit of {MAX_GITHUB_JOBS} jobs; "
            "make one matrix for each --package or --platform"
        )
    return json.dumps({"include": jobs})


def as_table(cells: list[Cell]) -> str:
    groups = groupby(cells, key=lambda cell: (cell.package, cell.platform))
    sections = [_section(list(group)) for _, group in groups]
    return "\n\n".join([*sections, f"Total: {_totals(cells)}"])


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _mark(cell: Cell) -> str:
    return cell.status.value + "*" * bool(_worker(cell))


def _section(cells: list[Cell]) -> str:
    package = cells[0].package
    pythons = sorted({cell.python for cell in cells})
    rows = [["CUDA", "torch", *(f"py{python}" for python in pythons), "arch list"]]
    for (cuda, torch), group in groupby(cells, key=lambda cell: (cell.cuda, cell.torch)):
        row = {cell.python: cell for cell in group}
        statuses = [_mark(row[python]) if python in row else "" for python in pythons]
        arches = next((cell.wheel.arch_list for cell in row.values() if cell.wheel), ())
        rows.append([str(cuda), str(torch), *statuses, " ".join(map(str, arches))])
    if not package.has_cuda:
        rows = [row[2:-1] for row in rows]
    lines = aligned(rows)

    # A whole grid has dozens of phantoms, each with its own nearest cell.
    phantoms = [cell for cell in cells if cell.status is Status.PHANTOM]
    are_asked_for = len(phantoms) == len(cells) or len({(c.cuda, c.torch) for c in cells}) == 1
    for cell in cells:
        reason = cell.reason
        if cell.status is Status.PHANTOM and not are_asked_for:
            reason = (
                "torch never shipped it; filter by --cuda and --torch for the nearest real cell"
            )
        if reason and (note := f"{cell.status.value}: {reason}") not in lines:
            lines.append(note)
    if any(map(_worker, cells)):
        lines.append(f"build*: needs a {cells[0].platform} worker, which runs `wheelmatrix build`")
    title = f"{package.name} {package.version} on {cells[0].platform}: {_totals(cells)}"
    return "\n".join([title, *(f"  {line}" for line in lines)])


def _totals(cells: list[Cell]) -> str:
    counts = Counter(cell.status for cell in cells)
    parts = ", ".join(f"{counts[status]} {status.value}" for status in Status if counts[status])
    wheels = _count(len(wheels_to_build(cells)), "wheel")
    return f"{wheels} to build; {_count(len(cells), 'cell')}: {parts}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


FORMATS: dict[str, Callable[[list[Cell]], str]] = {
    "table": as_table,
    "json": as_json,
    "github": as_github_matrix,
}
