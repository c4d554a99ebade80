"""Decoders with KV caches, an encoder-decoder, and encoders of text."""

import torch
import transformers as hf
from model import Method, Model, Positional, randomized, single
from torch import nn
from torch.export import Dim

VOCABULARY, CAPACITY = 200, 32
SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def words(batch, length):
    return torch.randint(3, VOCABULARY, (batch, length))


def padded(batch, length):
    """Token ids, and a mask that leaves each row shorter than the one before."""
    return words(batch, length), (
        torch.arange(length) < length - torch.arange(batch)[:, None]
    ).long()


class Decoder(nn.Module):
    def __init__(self, model):
        super().__init__()
        model.generation_config = hf.GenerationConfig(use_cache=True, cache_implementation="static")
        self.cached = hf.TorchExportableModuleWithStaticCache(model, 1, CAPACITY)

    def forward(self, tokens, positions):
        return self.cached(input_ids=tokens, cache_position=positions)


def decoding(model, tokens, **options):
    """A prompt, and then the last four tokens one at a time."""
    sizes = [tokens.shape[1] - 4, 1, 1, 1, 1]
    positions = torch.arange(tokens.shape[1])
    steps = zip(tokens.split(sizes, 1), positions.split(sizes), strict=True)
    calls = [(new.contiguous().clone(), where.clone()) for new, where in steps]
    length = Dim("length", max=CAPACITY - 1)
    return single(Decoder(model), calls, ({1: length}, {0: length}), strict=True, **options)


def qwen3():
    config = hf.Qwen3Config(**SMALL, num_key_value_heads=2, head_dim=16)
    return decoding(randomized(hf.Qwen3ForCausalLM(config)), words(1, 11))


def llama_bfloat16():
    config = hf.LlamaConfig(**SMALL, num_key_value_heads=2)
    model = randomized(hf.LlamaForCausalLM(config)).bfloat16()
    return decoding(model, words(1, 11), approximate=True)


def smollm2_int4():
    """Pretrained, with 8-bit dynamic activations and 4-bit weights in blocks of 32."""
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
    from torchao.utils import unwrap_tensor_subclass

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    text = "The capital of France is Paris, and the capital of Italy is"
    tokens = hf.AutoTokenizer.from_pretrained(name)(text).input_ids
    scheme = {"weight_dtype": torch.int4, "weight_granularity": PerGroup(32)}
    quantize_(model, Int8DynamicActivationIntxWeightConfig(**scheme))
    # A token at a time: a dynamic length makes the exporter several times slower.
    calls = [(torch.tensor([[token]]), torch.tensor([at])) for at, token in enumerate(tokens)]
    decoder = Decoder(unwrap_tensor_subclass(model))
    return single(decoder, calls, strict=True, formats=("xnnpack",), approximate=True)


def t5():
    from transformers.integrations.executorch import Seq2SeqLMDecoderExportableModuleWithStaticCache

    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 96, "num_layers": 2, "num_heads": 4}
    config = hf.T5Config(vocab_size=VOCABULARY, feed_forward_proj="gated-gelu", **sizes)
    model = randomized(hf.T5ForConditionalGeneration(config))
    encoder = Positional(model.encoder, "input_ids", "last_hidden_state")
    decoder = Seq2SeqLMDecoderExportableModuleWithStaticCache(model, CAPACITY, 1)
    sources = [(words(1, length),) for length in (9, 40, 2)]
    (encoded,) = encoder(*sources[0])
    steps = [(words(1, 1), encoded, torch.tensor([position])) for position in range(4)]
    length = {1: Dim("length", max=40)}
    return Model(
        {
            "encode": Method(encoder, sources, ((length,),)),
            "decode": Method(decoder, steps, (None, length, None), strict=True),
        }
    )


def deberta():
    relative = {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}
    config = hf.DebertaV2Config(**SMALL, **relative, conv_kernel_size=3, type_vocab_size=0)
    model = Positional(hf.DebertaV2Model(config), "input_ids attention_mask", "last_hidden_state")
    return single(randomized(model), [padded(2, 24)])


def modernbert():
    tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    config = hf.ModernBertConfig(**SMALL, **tokens, local_attention=8, classifier_pooling="mean")
    model = hf.ModernBertForSequenceClassification(config)
    axes = {0: Dim("batch", max=4), 1: Dim("length", max=48)}
    calls = [padded(2, 20), padded(4, 48), padded(1, 3)]
    module = Positional(randomized(model), "input_ids attention_mask", "logits")
    return single(module, calls, ((axes, axes),))


def distilbert_float16():
    config = hf.DistilBertConfig(
        vocab_size=VOCABULARY, dim=64, hidden_dim=96, n_layers=2, n_heads=4
    )
    model = randomized(hf.DistilBertForQuestionAnswering(config)).half()
    module = Positional(model, "input_ids attention_mask", "start_logits end_logits")
    return single(module, [padded(2, 24)], approximate=True)


def mamba():
    config = hf.MambaConfig(
        vocab_size=VOCABULARY, hidden_size=32, state_size=8, num_hidden_layers=1
    )
    model = Positional(hf.MambaForCausalLM(config), "input_ids", "logits", use_cache=False)
    return single(randomized(model), [(words(2, 5),)])


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 16)
        self.lstm = nn.LSTM(16, 24, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(48, 20, batch_first=True)
        self.register_buffer("state", torch.zeros(1, 2, 20))

    def forward(self, tokens):
        features, (_, cell) = self.lstm(self.embed(tokens))
        scores, state = self.gru(features, self.state)
        self.state.copy_(state)
        return scores.log_softmax(-1), scores.argmax(-1), cell


def lstm_and_gru():
    return single(randomized(Tagger()), [(words(2, 4),) for _ in range(3)])


MODELS = [
    qwen3,
    llama_bfloat16,
    t5,
    deberta,
    modernbert,
    distilbert_float16,
    mamba,
    lstm_and_gru,
    smollm2_int4,
]
