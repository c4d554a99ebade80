"""Writes the fixtures that come from `export_llm`. Their answers are upstream's."""

from pathlib import Path

import llm_exports
import numpy as np

PROGRAMS = Path(__file__).parents[1] / "fixtures" / "programs"
NAMES = ["gemma", "int4_xnnpack"]


def save_answers(export, stem):
    calls = llm_exports.calls(export)
    answers = llm_exports.upstream_answers(stem.with_suffix(".pte"), calls)
    arrays = {"labels": np.array([], str)}
    for index, (inputs, logits) in enumerate(zip(calls, answers, strict=True)):
        arrays |= {f"call{index}_in{position}": x.numpy() for position, x in enumerate(inputs)}
        arrays[f"call{index}_out0"] = logits.numpy()
        if export.approximate:
            arrays[f"call{index}_upstream0"] = logits.numpy()
    np.savez_compressed(stem.with_suffix(".npz"), **arrays)


if __name__ == "__main__":
    for name in NAMES:
        llm_exports.write(llm_exports.EXPORTS[name], PROGRAMS / f"llm_{name}.pte")
        save_answers(llm_exports.EXPORTS[name], PROGRAMS / f"llm_{name}")
