"""The language models that are timed beside llama.cpp."""

CONTEXT = 2048


def _layers(count: int, width: int, hidden: int, heads: int, key_heads: int) -> dict[str, int]:
    return {
        "num_hidden_layers": count,
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "vocab_size": 4096,
        "tie_word_embeddings": True,
    }


# A pretrained model's name, or a few layers of a real model's shape, with random weights.
MODELS: dict[str, str | dict[str, int]] = {
    "smollm2_135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2_4_layers": _layers(4, 576, 1536, 9, 3),
    "llama_1b_2_layers": _layers(2, 2048, 8192, 32, 8),
    "llama_1b_8_layers": _layers(8, 2048, 8192, 32, 8),
}
