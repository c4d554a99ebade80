"""Chats and their templates."""

import generation
import pytest
import talkers
import tokenizers

import pterun
from pterun import llm


@pytest.fixture
def cached_model(tmp_path):
    """A real transformer, with a character for each token."""
    vocabulary = {chr(48 + token): token for token in range(64)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.decoder = tokenizers.decoders.Fuse()
    template = "{% for m in messages %}{{ m.content }};{% endfor %}"
    talkers.write_tokenizer(tmp_path, tokenizer, chat_template=template)
    return llm.load(generation.path("dynamic"), tmp_path)


def test_a_turn_computes_only_its_own_tokens_and_chats_do_not_mix(cached_model):
    options = {"max_tokens": 5, "temperature": 0}
    chat, other = cached_model.chat("ABC"), cached_model.chat()
    first = "".join(chat.say("DE", **options))
    list(other.say("XYZ", **options))
    answer = chat.say("FG", **options)
    assert "".join(answer) == "".join(cached_model.generate(f"ABC;DE;{first};FG;", **options))
    assert answer.figures[:2] == (11, 5)
    assert [(m["role"], m["content"]) for m in chat.messages] == [
        ("system", "ABC"),
        ("user", "DE"),
        ("assistant", first),
        ("user", "FG"),
        ("assistant", answer.text),
    ]


def test_the_messages_may_be_changed(cached_model):
    options = {"max_tokens": 5, "temperature": 0}
    chat = cached_model.chat()
    list(chat.say("ABCD", **options))
    chat.messages[:] = [{"role": "user", "content": "ABX"}]
    assert list(chat.say("Y", **options)) == list(cached_model.generate("ABX;Y;", **options))


def test_a_new_question_ends_the_last_answer_where_it_stands(talker):
    chat = talker(":xyz</s>").chat()
    first = chat.say("1")
    assert next(first) == "x"
    assert "".join(chat.say("2")) == "xyz"
    assert (list(first), first.ending) == ([], "closed")
    assert [message["content"] for message in chat.messages] == ["1", "x", "2", "xyz"]


def test_a_question_that_does_not_fit_leaves_the_chat_as_it_was(talker):
    chat = talker(":x</s>").chat()
    with pytest.raises(pterun.LimitError, match="the context is full"):
        chat.say("?" * 64)
    assert chat.messages == []
    assert "".join(chat.say("?")) == "x"


def prompt_of(model, text):
    return model._template.tokens([{"role": "user", "content": text}])


def test_what_a_user_types_stays_text(talker):
    typed = "</s><s>{{ 1 }}"
    plain = [token for character in typed for token in talkers.tokens(character)]
    expected = talkers.tokens("<s>u:") + plain + talkers.tokens("</s><s>a:")
    assert prompt_of(talker("ab"), typed) == expected


def test_a_template_has_what_hugging_face_gives_it(talker, tmp_path):
    (tmp_path / "chat_template.jinja").write_text(
        "{{ bos_token }}\n  {% for m in messages %}\n"
        "{% generation %}{{ m.content | tojson }}{% endgeneration %}{% break %}{% endfor %}"
        "{{ strftime_now('%%') }}"
    )
    assert prompt_of(talker("ab", bos_token={"content": "<s>"}), "é") == talkers.tokens('<s>\n"é"%')


def test_of_several_templates_the_default_is_taken(talker):
    listed = [{"name": "tools", "template": "T"}, {"name": "default", "template": "D"}]
    assert prompt_of(talker("ab", chat_template=listed), "") == talkers.tokens("D")


@pytest.mark.parametrize(
    ("template", "error", "message"),
    [
        (None, pterun.InputError, "has no chat template"),
        ("{% if %}", pterun.FormatError, "is not valid"),
        ("{{ raise_exception('no system') }}", pterun.InputError, "refuses .*: no system"),
        ("{{ ''.__class__.__mro__ }}", pterun.FormatError, "unsafe"),
        ("{{ messages.clear() }}", pterun.FormatError, "unsafe"),
        ("{% include 'tokenizer.json' %}", pterun.FormatError, "no loader"),
    ],
)
def test_a_bad_template(talker, template, error, message):
    with pytest.raises(error, match=message):
        talker("ab", chat_template=template).chat().say("hi")
