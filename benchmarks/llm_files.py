"""Writes a Llama-like model twice, in 4 bits and blocks of 32: NAME.pte and NAME.gguf."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import torch
import transformers
from executorch.examples.models.llama.export_llama_lib import export_llama
from executorch.extension.llm.export.config.llm_config import LlmConfig
from omegaconf import OmegaConf

from benchmarks.llm_models import CONTEXT, MODELS

# Hugging Face's name for a layer's weight, then ExecuTorch's and GGUF's.
_LAYER = {
    "self_attn.q_proj": ("attention.wq", "attn_q"),
    "self_attn.k_proj": ("attention.wk", "attn_k"),
    "self_attn.v_proj": ("attention.wv", "attn_v"),
    "self_attn.o_proj": ("attention.wo", "attn_output"),
    "mlp.gate_proj": ("feed_forward.w1", "ffn_gate"),
    "mlp.down_proj": ("feed_forward.w2", "ffn_down"),
    "mlp.up_proj": ("feed_forward.w3", "ffn_up"),
    "input_layernorm": ("attention_norm", "attn_norm"),
    "post_attention_layernorm": ("ffn_norm", "ffn_norm"),
}


class _Weight(NamedTuple):
    executorch_name: str
    gguf_name: str
    tensor: Any


def _weights(model: Any) -> Iterator[_Weight]:
    state, config = model.state_dict(), model.config
    yield _Weight("tok_embeddings", "token_embd", state["model.embed_tokens.weight"])
    yield _Weight("norm", "output_norm", state["model.norm.weight"])
    for index in range(config.num_hidden_layers):
        for name, (ours, theirs) in _LAYER.items():
            tensor = state[f"model.layers.{index}.{name}.weight"]
            if name.endswith(("q_proj", "k_proj")):
                # Both formats rotate neighbouring channels, where Hugging Face rotates halves.
                halves = tensor.view(-1, 2, config.head_dim // 2, tensor.shape[1])
                tensor = halves.transpose(1, 2).reshape(tensor.shape)
            yield _Weight(f"layers.{index}.{ours}", f"blk.{index}.{theirs}", tensor)


def _write_gguf(model: Any, path: Path) -> None:
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    for _, name, tensor in _weights(model):
        kind = gguf.GGMLQuantizationType["Q4_0" if tensor.ndim == 2 else "F32"]
        stored = gguf.quants.quantize(tensor.numpy(), kind)
        writer.add_tensor(f"{name}.weight", stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _write_pte(model: Any, path: Path) -> None:
    config = model.config
    checkpoint = {f"{name}.weight": tensor for name, _, tensor in _weights(model)}
    checkpoint["output.weight"] = checkpoint["tok_embeddings.weight"].clone()
    torch.save(checkpoint, path.with_suffix(".pth"))
    architecture = {
        "dim": config.hidden_size,
        "hidden_dim": config.intermediate_size,
        "n_layers": config.num_hidden_layers,
        "n_heads": config.num_attention_heads,
        "n_kv_heads": config.num_key_value_heads,
        "norm_eps": config.rms_norm_eps,
        "rope_theta": config.rope_parameters["rope_theta"],
        "vocab_size": config.vocab_size,
        "use_scaled_rope": False,
    }
    path.with_suffix(".json").write_text(json.dumps(architecture))
    special_tokens = {"get_bos_id": config.bos_token_id, "get_eos_ids": [config.eos_token_id]}
    options = {
        "base.checkpoint": str(path.with_suffix(".pth")),
        "base.params": str(path.with_suffix(".json")),
        "base.metadata": json.dumps(special_tokens),
        "model.use_kv_cache": True,
        "model.use_sdpa_with_kv_cache": True,
        "backend.xnnpack.enabled": True,
        "backend.xnnpack.extended_ops": True,
        "quantization.qmode": "8da4w",
        "quantization.group_size": 32,
        "quantization.embedding_quantize": "8,0",
        "export.max_seq_length": CONTEXT,
        "export.max_context_length": CONTEXT,
        "export.output_name": str(path),
    }
    settings = OmegaConf.structured(LlmConfig)
    for key, value in options.items():
        OmegaConf.update(settings, key, value)
    export_llama(OmegaConf.to_object(settings))


def export(stem: Path) -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    source = MODELS[stem.name]
    if isinstance(source, str):
        model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    else:
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**source))
    # An export that is interrupted leaves no partial file under a final name.
    with tempfile.TemporaryDirectory(dir=stem.parent) as folder:
        for suffix, write in {".gguf": _write_gguf, ".pte": _write_pte}.items():
            draft = Path(folder, stem.name + suffix).resolve()
            write(model, draft)
            draft.replace(stem.parent / draft.name)
