"""What the commands that write text share."""

import argparse
import dataclasses
import io
import sys
import warnings
from pathlib import Path
from typing import Any, TextIO

import pterun
from pterun import llm
from pterun.cli import terminal
from pterun.llm._options import Options
from pterun.program import PRECISIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--tokenizer",
        type=Path,
        metavar="FOLDER",
        help="or its tokenizer.json; default: the model's folder",
    )
    add("--max-tokens", type=int, metavar="N", help="for each answer; default: no limit")
    add("--temperature", type=float, metavar="T", help="0 takes the likeliest token; default: 0.8")
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="from the fewest that are this likely together")
    add("--min-p", type=float, metavar="P", help="from those with P times the best one's chance")
    add("--repetition-penalty", type=float, metavar="R", help="above 1, repeats get less likely")
    add("--seed", type=int, metavar="N")
    add("--stop", action="append", metavar="TEXT", help="end an answer before this; may repeat")
    add("--threads", type=int, metavar="N")
    add("--precision", choices=PRECISIONS, default="f32", help="default: f32")


def answer_options(options: argparse.Namespace) -> dict[str, Any]:
    """Checked now, before the model has taken time to load."""
    given = {field.name: getattr(options, field.name) for field in dataclasses.fields(Options)}
    return dataclasses.asdict(Options(**{k: v for k, v in given.items() if v is not None}))


def load(program: pterun.Program, options: argparse.Namespace) -> llm.Model:
    if options.threads is not None:
        pterun.set_num_threads(options.threads)
    return llm.Model(program, options.tokenizer or options.model.parent)


def typed_text() -> TextIO:
    """stdin, where it is a file or a pipe. The tokenizer reports what is not UTF-8."""
    return io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape")


def stream(answer: llm.Answer) -> None:
    """The text goes to stdout, and then its figures to stderr, even after Ctrl-C."""
    warnings.simplefilter("ignore", llm.FullContextWarning)
    try:
        for piece in answer:
            shown = terminal.without_controls(piece) if sys.stdout.isatty() else piece
            print(shown, end="", flush=True)
    finally:
        print(flush=True)
        print(_describe(answer.figures), file=sys.stderr)
    if answer.ending == "full_context":
        print("pterun: the context is full, so the answer is cut off", file=sys.stderr)


def _describe(figures: llm.Figures) -> str:
    def rate(tokens: int, seconds: float) -> str:
        return f", {tokens / seconds:.1f} tokens/s" if seconds > 0 else ""

    reused = f" and {figures.reused_tokens} reused" if figures.reused_tokens else ""
    prompt = rate(figures.prompt_tokens, figures.prompt_seconds)
    answer = rate(figures.drawn_tokens - 1, figures.answer_seconds)
    return (
        f"[prompt: {figures.prompt_tokens} tokens{reused}{prompt}; "
        f"answer: {figures.drawn_tokens} tokens{answer}]"
    )
