"""Models whose next token depends only on the last, so that a test can choose what they say."""

import itertools
import json

import tokenizers
import torch
from tokenizers import decoders, models, pre_tokenizers
from writer import Writer

TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role[0] }}:{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>a:{% endif %}"
)


def byte_tokenizer():
    """A token for each byte, and then two special ones."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(models.BPE({c: i for i, c in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return tokenizer


def tokens(text):
    return byte_tokenizer().encode(text).ids


def write_tokenizer(folder, tokenizer=None, **settings):
    (tokenizer or byte_tokenizer()).save(str(folder / "tokenizer.json"))
    usual = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(usual | settings))


def write_model(folder, table, context=64):
    """Row t of the table is the logits that follow token t."""
    writer = Writer()
    given = writer.tensor(torch.empty(1, context, dtype=torch.int64), dynamic=True)
    logits = writer.tensor(torch.empty(1, context, len(table)), dynamic=True)
    options = [writer.value(value, None) for value in (-1, False, False)]
    weight = writer.tensor(table, constant=True)
    writer.call("aten::embedding.out", [weight, given, *options, logits, logits])
    writer.plan.inputs, writer.plan.outputs = [given], [logits]
    (folder / "model.pte").write_bytes(writer.finish())
    return folder / "model.pte"


def following(chain, size=258):
    """A table by which each token of the chain is followed by the next."""
    table = torch.zeros(size, size)
    for token, follower in itertools.pairwise(chain):
        table[token, follower] = 100
    return table
