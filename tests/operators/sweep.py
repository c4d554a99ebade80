"""The calls of the operator sweep, with their right answers. Making them runs no pterun kernel."""

import importlib
import math
import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import samples
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import pterun

SAMPLES = {
    name: spec
    for file in sorted(Path(__file__).parent.glob("families/*.py"))
    for name, spec in importlib.import_module(f"families.{file.stem}").SAMPLES.items()
}
# Only passes and backends write pterun's own operators, so they are tested through those.
OPERATORS = sorted(
    name
    for name in pterun.Runtime.get().operator_registry.operator_names
    if not name.startswith("pterun::")
)


@dataclass(frozen=True)
class Call:
    spec: samples.Samples
    reference: Callable
    arguments: tuple
    # As the reference returns it.
    result: object
    # All that the program should return.
    expected: list
    # Decides how the program stores its tensors.
    seed: int | None
    # The arguments, with one of their ints wrong.
    perturbed: tuple

    def expected_in_float64(self):
        wide = tree_map_only(torch.Tensor, widen, self.arguments)
        return answer(self.reference, wide, {}, self.spec.mutates)[1]


def widen(value):
    if value.is_complex():
        return value.to(torch.complex128)
    return value.double() if value.is_floating_point() else value


def with_special_values(arguments, generator):
    def spoil(tensor):
        if not tensor.is_floating_point() or tensor.numel() < 2:
            return tensor
        flat = tensor.flatten().clone()
        flat[generator.randrange(len(flat))] = generator.choice([math.nan, math.inf, -math.inf])
        return flat.view(tensor.shape)

    return (tree_map_only(torch.Tensor, spoil, arguments[0]), *arguments[1:])


def answer(reference, arguments, options, mutates):
    """The result, and all that the program should return."""
    arguments = tree_map_only(torch.Tensor, torch.clone, arguments)
    with warnings.catch_warnings(action="ignore"):
        result = reference(*arguments, **options)
    result = tuple(result) if isinstance(result, tuple) else result
    changed = [arguments[position] for position in mutates]
    in_place = changed and result is changed[0]
    return result, changed + ([] if in_place else tree_leaves(result))


def perturb(arguments, generator):
    """The same call with one of its ints wrong."""
    wrong = generator.choice([-(2**63), -7, -1, 0, 1, 3, 17, 2**31, 2**63 - 1])
    count = sum(type(leaf) is int for leaf in tree_leaves(arguments))
    chosen = iter(generator.sample([True] + [False] * count, count + 1))
    return tree_map_only(
        lambda x: type(x) is int, lambda x: wrong if next(chosen) else x, arguments
    )


def candidates(name, spec, generator):
    """Yields (reference, arguments, options)."""
    reference, calls = spec.reference, samples.made(spec, generator)
    if name.startswith("aten::"):
        operator = samples.AtenOperator(name)
        reference = reference or operator.run
        calls = [*calls, *samples.recorded(operator, spec, generator)]
    for arguments, options in calls:
        if samples.fits_a_file(arguments, options, large=spec.large):
            yield reference, arguments, options
            if not spec.finite and generator.random() < 0.2:
                yield reference, with_special_values(arguments, generator), options


def calls_of(name):
    """Each Call that the reference accepts and a file can hold: the same on every machine."""
    torch.manual_seed(0)
    generator, spec = random.Random(name), SAMPLES.get(name, samples.Samples())
    for reference, arguments, options in candidates(name, spec, generator):
        try:
            result, expected = answer(reference, arguments, options, spec.mutates)
        except (RuntimeError, IndexError):
            continue
        if samples.fits_a_file(result, large=spec.large):
            seed = None if spec.row_major else generator.getrandbits(32)
            perturbed = perturb(arguments, generator)
            yield Call(spec, reference, arguments, result, expected, seed, perturbed)
