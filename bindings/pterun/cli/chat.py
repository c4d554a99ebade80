"""Talk with a language model, a line at a time."""

import argparse
import contextlib
import importlib
import sys
from collections.abc import Iterator

import pterun
from pterun.cli import generating, terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", metavar="TEXT", help="the system message")
    generating.add_arguments(parser)


def _lines() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from generating.typed_text()
        return
    with contextlib.suppress(ImportError):  # Windows edits lines without it.
        importlib.import_module("readline")
    print("Ctrl-C stops an answer. /clear starts afresh, and /exit leaves.", file=sys.stderr)
    with contextlib.suppress(EOFError):
        while True:
            yield input("> " if sys.stdout.isatty() else "")


def main(program: pterun.Program, options: argparse.Namespace) -> int:
    settings = generating.answer_options(options)
    chat = generating.load(program, options).chat(options.system)
    opening, status = len(chat.messages), 0
    for line in filter(None, map(str.strip, _lines())):
        if line == "/exit":
            break
        if line == "/clear":
            del chat.messages[opening:]
            continue
        try:
            generating.stream(chat.say(line, **settings))
        except KeyboardInterrupt:
            print("[stopped]", file=sys.stderr)
        except (pterun.LimitError, pterun.InputError) as error:
            print(f"pterun: {terminal.escaped(str(error))}", file=sys.stderr)
            if len(chat.messages) > opening:
                print("pterun: the chat is as it was; /clear starts afresh", file=sys.stderr)
            status = 0 if sys.stdin.isatty() else 2
    return status
