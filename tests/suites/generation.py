"""Tiny language models in each calling convention, and what they must generate."""

import json
from pathlib import Path

import numpy as np
import programs

FOLDER = Path(__file__).parents[1] / "fixtures" / "generation"
GREEDY = (1.0, 0.0, 0, 1.0, 0.0, None)
END_TOKEN, MAX_TOKENS, FULL_CONTEXT = 1, 2, 3

# One model, whose answers are Hugging Face's up to the end of its context.
CONVENTIONS = [
    "dynamic",
    "one_token",
    "prefill_and_decode",
    "separate_caches",
    "fixed_without_cache",
]
CONTEXT = 40
ANSWERS = [
    (case["prompt"], case["answer"]) for case in json.loads((FOLDER / "greedy.json").read_text())
]

EXPORT_LLM = [
    *(FOLDER / f"{name}.pte" for name in ("lfm2", "sliding_window")),
    *sorted(programs.FOLDER.glob("llm_*.pte")),
]


def path(name):
    return FOLDER / f"{name}.pte"


def answer(generator, prompt, max_tokens=0, end_tokens=(), sampling=GREEDY):
    generator.start(list(prompt), sampling, max_tokens, list(end_tokens))
    return list(iter(generator.next, -1))


def by_hand(program, prompt, count):
    """The likeliest tokens of an export_llm file with a cache, fed one at a time."""
    session, tokens = program.session(), list(prompt)
    for position in range(len(prompt) + count - 1):
        logits = session(np.array([[tokens[position]]]), np.array([position]))[0]
        if position == len(tokens) - 1:
            tokens.append(int(logits.argmax()))
    return tokens[len(prompt) :]
