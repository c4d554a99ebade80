"""Rewrites the table that ends docs/operators.md, from the installed pterun's registry."""

import itertools
from pathlib import Path

import pterun

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
HEADER = "| Operators | Overloads |\n|---|---|\n"


def table() -> str:
    """One row for each set of overloads in a namespace. Only passes write pterun's own."""
    overloads: dict[str, list[str]] = {}
    for name in sorted(pterun.Runtime.get().operator_registry.operator_names):
        operator, _, overload = name.partition(".")
        if not name.startswith("pterun::"):
            overloads.setdefault(operator, []).append(overload or "default")
    keyed = sorted((name.split("::")[0], kinds, name) for name, kinds in overloads.items())
    rows = []
    for (space, kinds), group in itertools.groupby(keyed, lambda entry: entry[:2]):
        names = ", ".join(f"`{name.split('::')[1]}`" for *_, name in group)
        rows.append(f"| **{space}** {names} | {', '.join(kinds)} |\n")
    return HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(HEADER)[0] + table())
