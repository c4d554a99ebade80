"""The token loop of pterun/llm.h. //tests/llm has what pterun.llm adds to it."""

from concurrent.futures import ThreadPoolExecutor

import generation
import numpy as np
import programs
import pytest
from generation import ANSWERS, CONTEXT, GREEDY, answer

import pterun

PROMPT, ANSWER = ANSWERS[1]


def generator_of(name):
    return pterun.load(generation.path(name))._generator()


def reused_and_computed(generator):
    return generator.progress()[1:3]


@pytest.mark.parametrize("name", generation.CONVENTIONS)
def test_greedy_tokens_are_hugging_faces(name):
    generator = generator_of(name)
    assert generator.info()[:2] == (64, CONTEXT)
    for prompt, expected in ANSWERS:
        assert answer(generator, prompt) == expected
        assert generator.progress()[0] == generation.FULL_CONTEXT


@pytest.mark.parametrize("path", generation.EXPORT_LLM, ids=lambda path: path.stem)
def test_export_llms_files_give_what_single_calls_do(path):
    program = pterun.load(path)
    generator, prompt = program._generator(), list(range(20, 31))
    assert generator.info()[:2] == (64, 24)
    # The second goes back to the middle of the first, which not every kind of state can.
    for tokens in (prompt, [*prompt[:4], 9]):
        given = answer(generator, tokens, 8)
        assert given
        assert given == generation.by_hand(program, tokens, len(given))


def test_a_file_without_a_cache_sees_all_tokens_each_time():
    program, tokens = pterun.load(generation.path("no_cache")), [5, 6, 7]
    for _ in range(4):
        tokens.append(int(program(np.array([tokens]))[0].argmax()))
    assert answer(program._generator(), tokens[:3], 4) == tokens[3:]


@pytest.mark.parametrize("name", ["dynamic", "one_token", "prefill_and_decode"])
def test_only_what_differs_from_the_last_answer_is_computed(name):
    generator = generator_of(name)
    assert answer(generator, PROMPT, 6) == ANSWER[:6]
    assert reused_and_computed(generator) == (0, 5)
    assert answer(generator, PROMPT + ANSWER[:15], 3) == ANSWER[15:18]
    assert reused_and_computed(generator) == (10, 10)
    assert answer(generator, PROMPT + ANSWER[:2], 9) == ANSWER[2:11]
    assert reused_and_computed(generator) == (6, 1)


def test_a_recurrent_state_goes_on_but_never_back():
    generator = generator_of("lfm2")
    first = answer(generator, PROMPT, 4)
    answer(generator, [*PROMPT, *first, 9], 1)
    assert reused_and_computed(generator) == (8, 2)
    assert answer(generator, PROMPT, 4) == first
    assert reused_and_computed(generator) == (0, 5)


def test_how_answers_end():
    generator = generator_of("dynamic")
    assert answer(generator, PROMPT, end_tokens=[63]) == ANSWER[: ANSWER.index(63)]
    assert generator.progress()[0] == generation.END_TOKEN
    assert answer(generator, PROMPT, 2) == ANSWER[:2]
    assert generator.progress()[0] == generation.MAX_TOKENS
    assert generator.next() == -1
    assert answer(generator, (PROMPT + ANSWER)[:CONTEXT]) == ANSWER[-1:]


@pytest.mark.parametrize(
    ("prompt", "error", "message"),
    [
        ([], pterun.InputError, "the prompt is empty"),
        ([1] * 41, pterun.LimitError, "the prompt has 41 tokens, but .* exported for 40"),
        ([1, 64], pterun.InputError, "does not fit the model: .* token 64, but .* knows 64"),
        ([-1], pterun.InputError, "token -1"),
    ],
)
def test_a_bad_prompt_leaves_the_answer_as_it_was(prompt, error, message):
    generator = generator_of("dynamic")
    generator.start(PROMPT, GREEDY, 0, [])
    first = generator.next()
    with pytest.raises(error, match=message):
        generator.start(prompt, GREEDY, 0, [])
    assert [first, *iter(generator.next, -1)] == ANSWER


@pytest.mark.parametrize("name", ["resnet", "linear", "encoder_dynamic", "numbers"])
def test_what_is_no_language_model_is_refused(name):
    with pytest.raises(pterun.InputError, match="this is no language model: forward"):
        programs.load(name)._generator()


def test_generators_on_threads_are_independent():
    program = pterun.load(generation.path("prefill_and_decode"))
    prompts, expected = zip(*ANSWERS * 3, strict=True)
    with ThreadPoolExecutor(3) as pool:
        given = pool.map(lambda prompt: answer(program._generator(), prompt), prompts)
    assert tuple(given) == expected


def test_a_generator_closes_with_its_program():
    with pterun.load(generation.path("dynamic")) as program:
        generator = program._generator()
        with pytest.raises(pterun.StateError, match="no answer has been started"):
            generator.next()
    with pytest.raises(pterun.StateError, match="closed"):
        answer(generator, PROMPT)
