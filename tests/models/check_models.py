"""Exports whole models, runs them in pterun and compares the results with eager PyTorch's.

Usage: check_models.py FOLDER [NAME...]     (needs pterun, and requirements.txt of this folder)

FOLDER keeps NAME.portable.pte, NAME.xnnpack.pte and the answers, NAME.pt. A model is exported only
if its answers are missing.
"""

import argparse
import copy
import math
import sys
from pathlib import Path

import audio_models
import text_models
import torch
import vision_models
from torch.utils._pytree import tree_leaves

import pterun

MODELS = {
    build.__name__: build
    for family in (text_models, vision_models, audio_models)
    for build in family.MODELS
}
TOLERANCE = 1e-4


def export(model, stem):
    # These take seconds to import, and a run that only compares does without them.
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

    programs = {
        name: torch.export.export(
            method.module,
            method.calls[0],
            dynamic_shapes=method.dynamic_shapes,
            strict=method.strict,
        )
        for name, method in model.methods.items()
    }
    for kind in model.formats:
        edge = to_edge_transform_and_lower(
            programs,
            partitioner=[XnnpackPartitioner()] if kind == "xnnpack" else None,
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
        )
        Path(f"{stem}.{kind}.pte").write_bytes(edge.to_executorch().buffer)


def run(program, calls):
    """Every output of every call, from pterun's Program or upstream's."""
    methods = {name: program.load_method(name) for name in program.method_names}
    return [output.clone() for name, inputs in calls for output in methods[name].execute(inputs)]


def distance(outputs, answers):
    """The largest error, as a share of the largest element of its answer."""
    worst = 0.0
    for output, answer in zip(outputs, answers, strict=True):
        if (output.dtype, output.shape) != (answer.dtype, answer.shape):
            return math.inf
        if torch.equal(output, answer):
            continue
        if not answer.is_floating_point():
            return math.inf
        error = (output.double() - answer.double()).abs().max() / answer.abs().max()
        worst = max(worst, error.nan_to_num(math.inf, math.inf).item())
    return worst


def bar(model, path, calls, answers):
    if not model.approximate:
        return TOLERANCE
    from executorch.runtime import Runtime

    return 1.25 * distance(run(Runtime.get().load_program(path), calls), answers) + 0.002


def prepare(name, stem):
    torch.manual_seed(0)
    model = MODELS[name]()
    calls, answers = [], []
    for method_name, method in model.methods.items():
        # A copy, so that the exported buffers are still empty.
        module = copy.deepcopy(method.module)
        for inputs in method.calls:
            calls.append((method_name, inputs))
            answers += [output.clone() for output in tree_leaves(module(*inputs))]
    export(model, stem)
    bars = {kind: bar(model, Path(f"{stem}.{kind}.pte"), calls, answers) for kind in model.formats}
    torch.save((calls, answers, bars), f"{stem}.pt")


def check(path, calls, answers, limit):
    """Whether the file passes, and why."""
    try:
        program = pterun.load(path)
        outputs = run(program, calls)
        program.reset()
        if distance(run(program, calls), outputs):
            return False, "the results differ after reset()"
    except pterun.Error as error:
        return False, str(error)
    error = distance(outputs, answers)
    return error <= limit < math.inf, f"error {error:.1e}, bar {limit:.1e}"


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(MODELS))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in MODELS]:
        parser.error(f"there is no model called {', '.join(unknown)}")

    arguments.folder.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in arguments.names or MODELS:
        stem = arguments.folder / name
        if not Path(f"{stem}.pt").exists():
            prepare(name, stem)
        calls, answers, bars = torch.load(f"{stem}.pt")
        for kind, limit in bars.items():
            passed, detail = check(f"{stem}.{kind}.pte", calls, answers, limit)
            print(f"{name:20} {kind:9} {'ok' if passed else 'FAILED':7} {detail}", flush=True)
            failed |= not passed
    return failed


if __name__ == "__main__":
    sys.exit(main())
