"""Exports a Hugging Face language model into a folder, for `pterun chat` and `pterun generate`."""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers
from executorch.backends.xnnpack.partition.xnnpack_partitioner import (
    XnnpackDynamicallyQuantizedPartitioner,
)
from executorch.exir import to_edge_transform_and_lower
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
from torchao.utils import unwrap_tensor_subclass

LONGEST_CALL = 128


def to_int4(model: Any) -> Any:
    scheme = {"weight_dtype": torch.int4, "weight_granularity": PerGroup(32)}
    quantize_(model, Int8DynamicActivationIntxWeightConfig(**scheme))
    return unwrap_tensor_subclass(model)


def export(model: Any, context: int) -> Any:
    model.generation_config.update(use_cache=True, cache_implementation="static")
    cached = transformers.TorchExportableModuleWithStaticCache(model, 1, context)
    tokens = torch.export.Dim("tokens", max=min(LONGEST_CALL, context - 1))
    return torch.export.export(
        cached,
        args=(),
        kwargs={"input_ids": torch.tensor([[1, 2, 3]]), "cache_position": torch.arange(3)},
        dynamic_shapes={"input_ids": {1: tokens}, "cache_position": {0: tokens}},
        strict=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("folder", type=Path, help="gets model.pte and the tokenizer's files")
    parser.add_argument("--context", type=int, default=2048, help="in tokens; default: 2048")
    parser.add_argument("--int4", action="store_true", help="4-bit weights, in blocks of 32")
    options = parser.parse_args()

    torch.set_grad_enabled(False)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.name, dtype=torch.float32)
    transformers.AutoTokenizer.from_pretrained(options.name).save_pretrained(options.folder)
    model.generation_config.save_pretrained(options.folder)
    program = export(to_int4(model) if options.int4 else model, options.context)
    # Only the delegate's format stores 4-bit weights. The rest gains nothing by being delegated.
    partitioners = [XnnpackDynamicallyQuantizedPartitioner()] if options.int4 else []
    lowered = to_edge_transform_and_lower(
        program, partitioner=partitioners, constant_methods={"get_max_context_len": options.context}
    )
    with (options.folder / "model.pte").open("wb") as file:
        lowered.to_executorch().write_to_file(file)


if __name__ == "__main__":
    main()
