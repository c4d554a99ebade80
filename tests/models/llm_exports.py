"""Tiny language models with random weights, through ExecuTorch's own `export_llm`."""

import dataclasses
import json
import tempfile
from pathlib import Path

import torch

VOCABULARY, CONTEXT, LONGEST = 64, 24, 8
LLAMA = {"dim": 64, "hidden_dim": 96, "n_layers": 1, "n_heads": 4, "n_kv_heads": 2}

CACHE = {"model.use_kv_cache": True}
SDPA = CACHE | {"model.use_sdpa_with_kv_cache": True}
XNNPACK = {"backend.xnnpack.enabled": True}
INT4 = {"quantization.qmode": "8da4w", "quantization.group_size": 32}
STATIC = {"model.enable_dynamic_shape": False}


@dataclasses.dataclass
class Export:
    # Keys of LlmConfig, as its command line spells them.
    options: dict
    # Those of ModelArgs that differ from LLAMA.
    architecture: dict = dataclasses.field(default_factory=dict)
    # Half precision, or activations that are quantized: a rounding can fall either way.
    approximate: bool = False


EXPORTS = {
    "no_cache": Export({}),
    "cache": Export(CACHE),
    "cache_static": Export(CACHE | STATIC | XNNPACK),
    "sdpa_xnnpack": Export(SDPA | XNNPACK),
    "int4_xnnpack": Export(
        SDPA
        | XNNPACK
        | INT4
        | {"model.quantize_kv_cache": True, "quantization.embedding_quantize": "4,32"},
        approximate=True,
    ),
    "int8_weights": Export(
        SDPA | {"quantization.qmode": "int8", "quantization.embedding_quantize": "2,32"}
    ),
    "int8_dynamic": Export(
        SDPA | XNNPACK | {"quantization.pt2e_quantize": "xnnpack_dynamic"}, approximate=True
    ),
    "int8_cache": Export(CACHE | {"model.quantize_kv_cache": True}, approximate=True),
    "int8_cache_static": Export(
        CACHE | STATIC | {"model.static_quantize_kv_cache": True}, approximate=True
    ),
    "float16": Export(SDPA | XNNPACK | {"model.dtype_override": "fp16"}, approximate=True),
    "bfloat16": Export(
        SDPA | XNNPACK | {"model.dtype_override": "bf16", "backend.xnnpack.enable_bf16": True},
        approximate=True,
    ),
    "bfloat16_int4": Export(
        SDPA
        | XNNPACK
        | INT4
        | {"model.dtype_override": "bf16", "backend.xnnpack.enable_bf16": True},
        approximate=True,
    ),
    "sliding_window": Export(SDPA | XNNPACK | {"model.local_global_attention": [8]}),
    "attention_sink": Export(SDPA | {"model.use_attention_sink": "2,8"}),
    "gemma": Export(
        SDPA | XNNPACK,
        {"act_fn": "gelu_approx", "post_ffn_norm": True, "final_logit_softcapping": 3.0},
    ),
    "qwen3_5": Export(
        SDPA | STATIC | XNNPACK,
        {
            "n_layers": 2,
            "layer_types": ["linear_attention", "full_attention"],
            "attention_type": "mha",
            "use_q_gate": True,
            "use_hf_rope": True,
        },
    ),
    "lfm2": Export(SDPA | XNNPACK, {"n_layers": 2, "layer_types": ["conv", "full_attention"]}),
    "experts": Export(SDPA | STATIC | XNNPACK, {"moe": True, "num_experts": 4}),
}


def _checkpoint(architecture):
    from executorch.examples.models.llama.llama_transformer import construct_transformer
    from executorch.examples.models.llama.model_args import ModelArgs
    from model import randomized

    model = randomized(construct_transformer(ModelArgs(**architecture)))
    return {name: weight.detach() for name, weight in model.named_parameters()}


@torch.no_grad()
def write(export, path):
    from executorch.examples.models.llama.export_llama_lib import export_llama
    from executorch.extension.llm.export.config.llm_config import LlmConfig
    from omegaconf import OmegaConf

    torch.manual_seed(0)
    architecture = {"vocab_size": VOCABULARY, **LLAMA, **export.architecture}
    with tempfile.TemporaryDirectory() as folder:
        files = {"base.params": f"{folder}/params.json", "base.checkpoint": f"{folder}/weights.pth"}
        Path(files["base.params"]).write_text(json.dumps(architecture))
        torch.save(_checkpoint(architecture), files["base.checkpoint"])
        sizes = {"export.max_seq_length": LONGEST, "export.max_context_length": CONTEXT}
        config = OmegaConf.structured(LlmConfig)
        for key, value in (files | sizes | export.options).items():
            OmegaConf.update(config, key, value)
        config.export.output_name = str(Path(path).resolve())
        export_llama(OmegaConf.to_object(config))


def calls(export):
    """A prompt and then single tokens, as far as the export's shapes allow."""
    generator = torch.Generator().manual_seed(0)
    if not export.options.get("model.use_kv_cache"):
        return [(torch.randint(VOCABULARY, (1, n), generator=generator),) for n in (5, 2)]
    is_dynamic = export.options.get("model.enable_dynamic_shape", True)
    lengths = [5, 1, 1, 7, 1, 3] if is_dynamic else [1] * 6
    return [
        (torch.randint(VOCABULARY, (1, n), generator=generator), torch.tensor([sum(lengths[:i])]))
        for i, n in enumerate(lengths)
    ]


def upstream_answers(path, calls):
    """The logits that ExecuTorch's own runtime gives."""
    from executorch.runtime import Runtime

    # Importing these registers their kernels with the runtime.
    __import__("executorch.kernels.quantized")
    __import__("executorch.extension.llm.custom_ops.custom_ops")
    program = Runtime.get().load_program(path)
    method = program.load_method("forward")
    return [method.execute(inputs)[0].clone() for inputs in calls]
