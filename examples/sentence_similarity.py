"""Exports a Hugging Face model, then runs it where there is no PyTorch.

    pip install torch==2.15.0 executorch==1.6.0 transformers==5.27.1
    python sentence_similarity.py export minilm/

and then, with pterun's wheel, there or in an environment that has only this:

    pip install tokenizers
    python sentence_similarity.py run minilm/ "A cat sleeps." "The kitten naps." "Rates rose."
"""

import argparse
from pathlib import Path
from typing import Any

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_SENTENCES, MAX_TOKENS = 16, 256


def export(folder: Path) -> None:
    import torch
    from executorch.exir import to_edge
    from transformers import AutoModel, AutoTokenizer

    class Embedder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.encoder = AutoModel.from_pretrained(MODEL)

        def forward(self, ids: Any, mask: Any) -> Any:
            tokens = self.encoder(ids, attention_mask=mask).last_hidden_state
            return torch.nn.functional.normalize((tokens * mask[..., None]).sum(1))

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    # The saved tokenizer keeps the padding and truncation of its last call.
    sample = tokenizer(
        ["Two sentences", "of any length."],
        padding=True,
        truncation=True,
        max_length=MAX_TOKENS,
        return_tensors="pt",
    )
    axes = {
        0: torch.export.Dim("sentences", max=MAX_SENTENCES),
        1: torch.export.Dim("tokens", max=MAX_TOKENS),
    }
    inputs = sample["input_ids"], sample["attention_mask"]
    exported = torch.export.export(Embedder().eval(), inputs, dynamic_shapes=(axes, axes))
    tokenizer.save_pretrained(folder)
    (folder / "model.pte").write_bytes(to_edge(exported).to_executorch().buffer)


def run(folder: Path, sentences: list[str]) -> None:
    import numpy as np
    from tokenizers import Tokenizer

    import pterun

    tokenizer: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))
    # From version 1 on, only a compiled tokenizer encodes. transformers installs an older version.
    if hasattr(tokenizer, "compile"):
        tokenizer = tokenizer.compile()
    encoded = tokenizer.encode_batch(sentences)
    ids = np.array([sentence.ids for sentence in encoded], np.int64)
    mask = np.array([sentence.attention_mask for sentence in encoded], np.int64)

    (embeddings,) = pterun.load(folder / "model.pte")(ids, mask)
    for sentence, similarity in zip(sentences, embeddings @ embeddings[0], strict=True):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["export", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sentences", nargs="*", help="each is compared with the first")
    options = parser.parse_args()
    if options.action == "export":
        export(options.folder)
    else:
        run(options.folder, options.sentences or parser.error("give some sentences"))
