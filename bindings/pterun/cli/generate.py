"""Continue a text with a language model."""

import argparse

import pterun
from pterun.cli import generating


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", help="- reads it from stdin")
    generating.add_arguments(parser)


def main(program: pterun.Program, options: argparse.Namespace) -> int:
    settings = generating.answer_options(options)
    model = generating.load(program, options)
    prompt = options.prompt
    if prompt == "-":
        prompt = generating.typed_text().read()
    generating.stream(model.generate(prompt, **settings))
    return 0
