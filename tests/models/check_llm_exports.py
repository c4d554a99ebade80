"""Exports tiny language models with `export_llm`, and compares pterun's logits with upstream's.

Usage: check_llm_exports.py FOLDER [NAME...]     (needs pterun, and requirements.txt of this folder)

FOLDER keeps NAME.pte and upstream's answers, NAME.pt. A model with those is not exported again.
"""

import argparse
import sys
from pathlib import Path

import llm_exports
import torch
from check_models import TOLERANCE, check

# One activation that rounds the other way moves a tiny model's logits by about a hundredth.
APPROXIMATE_TOLERANCE = 3e-2


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(llm_exports.EXPORTS))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in llm_exports.EXPORTS]:
        parser.error(f"there is no export called {', '.join(unknown)}")

    arguments.folder.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in arguments.names or llm_exports.EXPORTS:
        export, path = llm_exports.EXPORTS[name], arguments.folder / f"{name}.pte"
        if not (saved := path.with_suffix(".pt")).exists():
            llm_exports.write(export, path)
            calls = llm_exports.calls(export)
            torch.save((calls, llm_exports.upstream_answers(path, calls)), saved)
        calls, answers = torch.load(saved)
        limit = APPROXIMATE_TOLERANCE if export.approximate else TOLERANCE
        passed, detail = check(path, [("forward", inputs) for inputs in calls], answers, limit)
        print(f"{name:20} {'ok' if passed else 'FAILED':7} {detail}", flush=True)
        failed |= not passed
    return failed


if __name__ == "__main__":
    sys.exit(main())
