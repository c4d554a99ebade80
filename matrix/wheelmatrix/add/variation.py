"""Finds what setup.py does otherwise in other cells, and writes that as `if` entries."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from wheelmatrix.axes import LINUX, LINUX_AARCH64, minor
from wheelmatrix.errors import MatrixError
from wheelmatrix.releases import Release

Extensions = dict[str, dict[str, Any]]
# From a release and a machine. Raises MatrixError.
Probe = Callable[[Release, str], Extensions]
Item = tuple[str, ...]

# The next word is their value, though it looks like a flag.
_PASSES_ON = ("-Xcompiler", "-Xcudafe", "-Xlinker", "-Xptxas", "--compiler-options")


@dataclass(frozen=True)
class _Axis:
    name: str
    values: Sequence[object]
    results: Sequence[Extensions]

    def runs(self, holds: Callable[[Extensions], bool]) -> list[list[str]]:
        """The terms of each range of values where it holds."""
        found, last = [], len(self.values) - 1
        for is_held, group in itertools.groupby(range(last + 1), lambda i: holds(self.results[i])):
            first, *_, end = 2 * list(group)
            if is_held and first == end and (self.name == "platform" or 0 < first < last):
                found.append([f"{self.name} == {self.values[first]}"])
            elif is_held:
                terms = [f"{self.name} >= {self.values[first]}"] if first else []
                found.append(terms + [f"{self.name} < {v}" for v in self.values[end + 1 : end + 2]])
        return found


def _bisect(count: int, known: int, result_at: Callable[[int], Extensions]) -> list[Extensions]:
    """Between two values that give the same, all are taken to."""
    results = {index: result_at(index) for index in {0, known, count - 1}}
    pending = list(itertools.pairwise(sorted(results)))
    while pending:
        low, high = pending.pop()
        if results[low] == results[high]:
            results |= dict.fromkeys(range(low, high), results[low])
        elif high - low > 1:
            middle = (low + high) // 2
            results[middle] = result_at(middle)
            pending += [(low, middle), (middle, high)]
    return [results[index] for index in range(count)]


def _items(words: Sequence[str], are_flags: bool) -> list[Item]:
    """A flag goes with its value."""
    items: list[Item] = []
    for word in words:
        if are_flags and items and (not word.startswith("-") or " ".join(items[-1]) in _PASSES_ON):
            items[-1] += (word,)
        else:
            items.append((word,))
    return items


class Variation:
    def __init__(
        self, base: Extensions, chosen: Release, rows: Sequence[Release], probe: Probe
    ) -> None:
        self._base, self._probe = base, probe
        self._failures: dict[str, str] = {}
        torches = sorted({minor(row.torch): row.torch for row in sorted(rows)}.values())
        cudas = sorted({row.cuda for row in rows})

        def along(name: str, values: Sequence[Version], own: Version) -> _Axis:
            known = list(map(minor, values)).index(minor(own))

            def result_at(index: int) -> Extensions:
                release = chosen._replace(**{name: values[index]})
                return base if index == known else self._try(f"{name} {values[index]}", release)

            return _Axis(name, list(map(minor, values)), _bisect(len(values), known, result_at))

        self._axes = [
            _Axis(
                "platform", [LINUX, LINUX_AARCH64], [base, self._try("aarch64", chosen, "aarch64")]
            ),
            along("cuda", cudas, chosen.cuda),
            along("torch", torches, chosen.torch),
        ]

    def _try(self, label: str, release: Release, machine: str = "x86_64") -> Extensions:
        try:
            return self._probe(release, machine)
        except MatrixError as error:
            self._failures[label] = str(error).splitlines()[-1]
            return self._base

    @property
    def notes(self) -> Iterator[str]:
        for label, failure in self._failures.items():
            yield f"for {label}, setup.py fails: {failure}"

    def _condition(self, holds: Callable[[Extensions], bool]) -> str:
        """Empty if it always holds."""
        ranges = [axis.runs(holds) for axis in self._axes]
        if holds(self._base):
            alternatives = [
                [t for terms in each for t in terms] for each in itertools.product(*ranges)
            ]
        else:
            alternatives = [terms for runs in ranges for terms in runs]
        return " or ".join(" and ".join(terms) for terms in alternatives)

    def _merged(self, name: str, key: str, variants: Sequence[dict[str, Any]]) -> list[object]:
        def items(keys: dict[str, Any]) -> list[Item]:
            return _items(keys.get(key, []), key.endswith("_flags"))

        ordered = items(variants[0])
        for variant in map(items, variants[1:]):
            for before, item in zip([(), *variant], variant, strict=False):
                if item not in ordered:
                    ordered.insert(ordered.index(before) + 1 if before else 0, item)

        def condition(item: Item) -> str:
            # A cell without the extension counts as the first that has it.
            return self._condition(lambda found: item in items(found.get(name, variants[0])))

        merged: list[object] = []
        for text, group in itertools.groupby(ordered, condition):
            words = [word for item in group for word in item]
            merged += [{"if": text, "then": words}] if text else words
        return merged

    def _extension(self, name: str, results: Sequence[Extensions]) -> dict[str, Any]:
        variants = [found[name] for found in results if name in found]
        keys: dict[str, Any] = {}
        if condition := self._condition(lambda found: name in found):
            keys["if"] = condition
        for key, value in (pair for variant in variants for pair in variant.items()):
            if key not in keys:
                keys[key] = self._merged(name, key, variants) if isinstance(value, list) else value
        return keys

    def extensions(self) -> Extensions:
        results = [self._base, *(result for axis in self._axes for result in axis.results)]
        results = [result for index, result in enumerate(results) if result not in results[:index]]
        return {name: self._extension(name, results) for name in sorted(set().union(*results))}
