"""Model.generate: its text, its endings and its options."""

import collections
import json
import math
import random
import sys

import pytest
import talkers
import tokenizers
import torch
from tokenizers import decoders, models, normalizers

import pterun
from pterun import llm
from pterun.llm._text import StopStrings, whole_characters


def test_pieces_are_whole_characters(talker):
    answer = talker(">aé€😀z</s>").generate(">")
    assert list(answer) == ["a", "é", "€", "😀", "z"]
    assert (answer.text, answer.ending) == ("aé€😀z", "end_token")
    assert answer.tokens == talkers.tokens("aé€😀z")
    assert answer.figures[:3] == (0, 1, 12)


def test_a_character_that_is_cut_off_shows_as_one(talker):
    answer = talker(">a€").generate(">", max_tokens=3)
    assert (list(answer), answer.ending) == (["a", "\ufffd"], "max_tokens")


def sentencepiece_like():
    """As Llama 2's: a mark for the space, which the first word loses, and bytes for the rest."""
    words = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "▁a"]
    model = models.BPE({word: i for i, word in enumerate(words)}, [("▁", "a")], byte_fallback=True)
    tokenizer = tokenizers.Tokenizer(model)
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return tokenizer


@pytest.mark.parametrize("tokenizer", [talkers.byte_tokenizer(), sentencepiece_like()])
def test_the_pieces_add_up_to_the_text(tokenizer):
    pick = random.Random(0)
    for _ in range(300):
        prompt, rest = ("".join(pick.choices("ab  é€😀\n", k=pick.randint(1, 30))) for _ in "12")
        first, whole = tokenizer.encode(prompt + "b").ids, tokenizer.encode(f"{prompt}b{rest}").ids
        pieces = list(whole_characters(whole[len(first) :], first, tokenizer.decode))
        assert "".join(pieces) == rest


def test_stop_strings_cut_the_text_wherever_the_pieces_end():
    pick = random.Random(0)

    def words(count, longest):
        return ["".join(pick.choices("abc", k=pick.randint(1, longest))) for _ in range(count)]

    for _ in range(500):
        pieces, (stop,) = words(8, 3), words(1, 4)
        stops, text = StopStrings([stop]), "".join(pieces)
        assert "".join(stops.apply(pieces)) == text.partition(stop)[0]
        assert stops.has_stopped == (stop in text)


def test_nothing_is_computed_past_a_stop_string(talker):
    answer = talker(">abcdefg").generate(">", stop=["bx", "de"])
    assert (list(answer), answer.ending) == (["a", "bc"], "stop")
    assert answer.figures.drawn_tokens == 5


def test_the_end_tokens_of_the_generation_settings_count(talker, tmp_path):
    settings = {"eos_token_id": talkers.tokens("xc")}
    (tmp_path / "generation_config.json").write_text(json.dumps(settings))
    assert "".join(talker(">abcd").generate(">")) == "ab"


def test_an_empty_prompt_is_the_start_token(talker):
    assert "".join(talker("<s>hi</s>").generate("")) == "hi"


def test_no_tokens_may_be_asked_for(talker):
    assert list(talker(">ab").generate(">", max_tokens=0)) == []


def test_a_full_context(talker):
    model = talker(">abcdefgh", context=4)
    with pytest.warns(llm.FullContextWarning, match="the context is full"):
        assert "".join(model.generate(">")) == "abcd"
    with pytest.raises(pterun.LimitError, match="the prompt has 5 tokens"):
        model.generate("12345")


def test_answers_may_take_turns(talker):
    model = talker(">abcdef</s>")
    assert list(map("".join, zip(model.generate(">"), model.generate("c"), strict=False))) == [
        "ad", "be", "cf",
    ]  # fmt: skip


@pytest.fixture
def dice(tmp_path):
    """After any token come a, b, c and d, with chances of 0.4, 0.3, 0.2 and 0.1."""
    table = torch.full((258, 258), -math.inf)
    table[:, talkers.tokens("abcd")] = torch.tensor([0.4, 0.3, 0.2, 0.1]).log()
    talkers.write_tokenizer(tmp_path)
    return llm.load(talkers.write_model(tmp_path, table), tmp_path / "tokenizer.json")


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [4, 3, 2, 1]),
        ({"temperature": 0.5}, [16, 9, 4, 1]),
        ({"temperature": 0}, [1]),
        ({"top_k": 3}, [4, 3, 2]),
        ({"top_p": 0.6}, [4, 3]),
        ({"top_p": 0}, [1]),
        ({"min_p": 0.4}, [4, 3, 2]),
        ({"top_k": 2, "top_p": 0.5}, [1]),
        ({"repetition_penalty": 2}, [16, 9, 4, 1]),
    ],
    ids=str,
)
def test_tokens_are_drawn_with_their_chances(dice, options, weights):
    given = {"temperature": 1, "max_tokens": 50} | options
    text = "".join("".join(dice.generate("abcd", seed=seed, **given)) for seed in range(60))
    shares = {letter: count / len(text) for letter, count in collections.Counter(text).items()}
    wanted = {letter: w / sum(weights) for letter, w in zip("abcd", weights, strict=False)}
    assert shares == pytest.approx(wanted, abs=0.03)


def test_a_seed_repeats_an_answer(dice):
    texts = ["".join(dice.generate("a", max_tokens=60, seed=s)) for s in (1, 1, 2, None, None)]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 4


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_tokens", -1), ("max_tokens", 1.5), ("temperature", math.nan), ("temperature", "1"),
        ("top_k", 2**70), ("top_p", 1.1), ("min_p", -0.1), ("repetition_penalty", 0), ("seed", -1),
        ("stop", ""), ("stop", [1]), ("stop", 5),
    ],
)  # fmt: skip
def test_a_bad_option_is_named(dice, name, value):
    with pytest.raises(pterun.InputError, match=name):
        dice.generate("a", **{name: value})


@pytest.mark.parametrize(("size", "fits"), [(256, True), (320, True), (255, False), (512, False)])
def test_a_tokenizer_must_fit_its_model(tmp_path, size, fits):
    talkers.write_tokenizer(tmp_path)
    path = talkers.write_model(tmp_path, talkers.following(talkers.tokens("abc"), size))
    if fits:
        assert "".join(llm.load(path, tmp_path).generate("a", max_tokens=2)) == "bc"
        return
    with pytest.raises(pterun.InputError, match=f"has 258 tokens, but the model knows {size}"):
        llm.load(path, tmp_path)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("tokenizer.json", b"{}", "is not a valid tokenizer.json"),
        ("tokenizer.json", b"\xff\xfe", "is not UTF-8"),
        ("tokenizer_config.json", b"{", "is not JSON"),
        ("generation_config.json", b"[]", "must hold a JSON object"),
    ],
)
def test_a_broken_file_is_named(talker, tmp_path, name, contents, message):
    talker("ab")
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(pterun.FormatError, match=f"{name}: {message}"):
        llm.load(tmp_path / "model.pte", tmp_path)


def test_files_as_an_editor_on_windows_saves_them(talker, tmp_path):
    talker(">é</s>")
    for path in tmp_path.glob("*.json"):
        path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert "".join(llm.load(tmp_path / "model.pte", tmp_path).generate(">")) == "é"


def test_what_is_missing_is_named(talker, tmp_path, monkeypatch):
    talker("ab")
    with pytest.raises(pterun.FileError, match=r"is no tokenizer\.json"):
        llm.load(tmp_path / "model.pte", tmp_path / "absent")
    monkeypatch.setattr(tokenizers, "__version__", "1.0.1")
    with pytest.raises(pterun.UnsupportedError, match=r"tokenizers below 1, not 1\.0\.1"):
        llm.load(tmp_path / "model.pte", tmp_path)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(pterun.UnsupportedError, match=r"needs tokenizers; .* pterun\[llm\]"):
        llm.load(tmp_path / "model.pte", tmp_path)
