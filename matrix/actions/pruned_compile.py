"""Compiles preprocessed texts, pruned as far as works. The result says how far that was."""

import contextlib
import re
from functools import partial

from compile_job import Job
from pruning import LEFT_OUT, prune
from reach import Hollow
from roles import may_run_seldom_headers, role_of
from steps import Preprocessed, StepError, Steps

FAILED = "not, since that failed"
_LINK_TIME_OPTIMIZATION = re.compile(r"-[fd]lto|=\[?lto_")


def _is_worth_it(job: Job, texts: list[Preprocessed]) -> bool:
    return not job.source.endswith(".c") and f'"{job.torch}/' in texts[0].text


def _hollow_for(job: Job, source: Preprocessed) -> Hollow:
    # That would not assemble a hollow body until it is too late to try again.
    if any(map(_LINK_TIME_OPTIMIZATION.search, job.command)):
        return Hollow.NONE
    if source.is_for_a_gpu:
        return Hollow.FOR_THE_HOST
    return Hollow.NONE if may_run_seldom_headers(job, source.text) else Hollow.UNLIKELY


def compile_pruned(job: Job, steps: Steps, texts: list[Preprocessed]) -> str:
    """`texts` are what `steps` preprocessed."""
    if not _is_worth_it(job, texts):
        steps.compile()
        return "not"
    role, guessed = partial(role_of, job), None
    for each in texts:
        if (hollow := _hollow_for(job, each)) == Hollow.UNLIKELY:
            guessed = each
        each.replace_with(prune(each.text, role, hollow))
    try:
        steps.compile()
    except StepError as error:
        if not guessed or LEFT_OUT not in str(error):
            raise
        guessed.replace_with(prune(guessed.text, role, Hollow.NONE))
        steps.compile(only_for_the_host=True)
        return "by name, after a wrong guess"
    return "with a guess" if guessed else "by name"


def compile_pruned_or_not(job: Job, steps: Steps, texts: list[Preprocessed]) -> str:
    if not _is_worth_it(job, texts):
        return compile_pruned(job, steps, texts)
    with contextlib.suppress(StepError):
        return compile_pruned(job, steps, texts)
    for each in texts:
        each.replace_with(each.text)
    steps.warnings = ""
    steps.compile()
    return FAILED
