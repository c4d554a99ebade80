"""Records the calls of the operator tests, and cclabel's masks, with their right answers."""

import contextlib
import pickle
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import single_call
import sweep
import torch
import upstream
from families.attention import check_cache
from families.quantization import check_choice
from masks import MASKS
from random_graphs import RandomGraph
from scipy import ndimage
from test_operators import TOLERANCES, describe, is_close
from torch.utils._pytree import tree_leaves

from tools.gpu_bundle.check.records import Answer, Call, Stored

# One call in so many is also made with a wrong argument.
_PERTURBED = 8
# The few large calls would fill the bundle, so each operator keeps only some of its own.
_LARGE_BYTES, _ROOM_FOR_LARGE_CALLS = 32_000, 450_000


def _answers(call: Any) -> Iterator[Answer | float | None]:
    """As test_operators.py compares them."""
    check, precise = call.spec.check, []
    if check is None:
        with contextlib.suppress(RuntimeError, IndexError):
            precise = call.expected_in_float64()
    for index, wanted in enumerate(call.expected):
        if not isinstance(wanted, torch.Tensor):
            yield wanted
        elif check is check_cache:
            yield None if index else Answer([Stored.of(wanted)], 0, 0)
        elif check is check_choice:
            yield Answer([Stored.of(wanted)], 1e-12, 0)
        else:
            is_upstreams_double = check and wanted.dtype == torch.float64
            bound = TOLERANCES.get(torch.float32 if is_upstreams_double else wanted.dtype, 0)
            choices = [wanted]
            if bound and precise and precise[index].shape == wanted.shape:
                choices += (
                    [] if is_close(wanted, precise[index], bound / 3).all() else [precise[index]]
                )
            yield Answer([Stored.of(choice) for choice in choices], bound, bound)


def _calls_of(name: str) -> Iterator[Call]:
    for number, call in enumerate(sweep.calls_of(name)):
        if call.spec.check not in (None, upstream.check, check_cache, check_choice):
            return  # Its answers are random.
        # Or the CPU would compute a call without tensors, at load.
        has_tensors = any(isinstance(x, torch.Tensor) for x in tree_leaves(call.arguments))
        disabled = "" if has_tensors else "fold_constants"
        variants: list[tuple[Any, Any]] = [(call.arguments, list(_answers(call)))]
        variants += [(call.perturbed, None)] if number % _PERTURBED == _PERTURBED - 1 else []
        for arguments, answers in variants:
            layouts = None if call.seed is None else random.Random(call.seed)
            file, inputs = single_call.write(
                name, arguments, call.result, call.spec.mutates, layouts
            )
            description = f"#{number} {describe(arguments)}"[:200]
            yield Call(name, description, file, [*map(Stored.of, inputs)], answers, disabled)


def _that_fit(calls: Iterable[Call]) -> Iterator[Call]:
    room = _ROOM_FOR_LARGE_CALLS
    for call in calls:
        size = len(pickle.dumps(call))
        if size < _LARGE_BYTES:
            yield call
        elif size <= room:
            room -= size
            yield call


def operators(names: Iterable[str] = sweep.OPERATORS) -> list[Call]:
    """Each operator's calls are shuffled and dealt out in turn, so any start covers them all."""
    dealt = []
    for name in names:
        calls = list(_calls_of(name))
        random.Random(name).shuffle(calls)
        dealt += [(turn, name, call) for turn, call in enumerate(_that_fit(calls))]
    return [call for _, _, call in sorted(dealt, key=lambda entry: entry[:2])]


def random_graphs(count: int) -> Iterator[Call]:
    """As test_passes.py compares them."""
    for seed in range(count):
        graph = RandomGraph(seed)
        answers: list[Answer | float | None] = [
            Answer([Stored.of(x)], 0, 1e-4 * max(float(x.abs().max()), 1)) for x in graph.outputs
        ]
        yield Call(f"random graph {seed}", "", graph.file, [*map(Stored.of, graph.inputs)], answers)


def masks() -> Iterator[tuple[str, Stored, int, Stored]]:
    for name, images in MASKS.items():
        for connectivity in (4, 8):
            structure = ndimage.generate_binary_structure(2, connectivity // 4)
            labels = np.stack([ndimage.label(image, structure)[0] for image in images])
            mask, expected = (Stored.of(torch.from_numpy(x)) for x in (images, labels))
            yield name, mask, connectivity, expected
