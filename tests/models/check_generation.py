"""Holds pterun.llm to Hugging Face on a pretrained model, and its int4 file to ExecuTorch."""

import argparse
import math
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers

import pterun.llm

PROMPTS = ["Once upon a time", "def fibonacci(n):", "Tokyo (東京) is", topics["assert"]]
QUESTIONS = ["Name three colours.", "Which of them is warmest? Answer in French."]
TOKENS, PERPLEXITY_TOKENS = 128, 1024


def compare_greedy(model, reference, tokenizer):
    """Yields, for each prompt and turn of a chat, whether the tokens and the text are equal."""

    def matches(answer, prompt):
        text = "".join(answer)
        whole = reference.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=TOKENS)
        tokens = [t for t in whole[0, len(prompt) :].tolist() if t not in model.end_tokens]
        print(f"{len(prompt):4} + {len(tokens):3} tokens: {text[:60]!r}")
        return (answer.tokens, text) == (tokens, tokenizer.decode(tokens))

    options, chat = {"temperature": 0, "max_tokens": TOKENS}, model.chat()
    for prompt in PROMPTS:
        yield matches(model.generate(prompt, **options), tokenizer.encode(prompt))
    for question in QUESTIONS:
        messages = [*chat.messages, {"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        yield matches(chat.say(question, **options), prompt)


def perplexity(logits, tokens):
    return math.exp(torch.nn.functional.cross_entropy(logits.double(), tokens[1:]))


def token_by_token(method, tokens):
    calls = ([tokens[None, i : i + 1], torch.tensor([i])] for i in range(len(tokens) - 1))
    return torch.stack([method.execute(inputs)[0].flatten().clone() for inputs in calls])


def compare_perplexity(path, reference, tokenizer):
    from executorch.runtime import Runtime

    # Importing these registers their kernels with the runtime.
    __import__("executorch.kernels.quantized")
    __import__("executorch.extension.llm.custom_ops.custom_ops")
    tokens = torch.tensor(tokenizer.encode(topics["execmodel"])[:PERPLEXITY_TOKENS])
    programs = pterun.load(path), Runtime.get().load_program(path)
    ours, theirs = (
        perplexity(token_by_token(program.load_method("forward"), tokens), tokens)
        for program in programs
    )
    exact = perplexity(reference(tokens[None, :-1]).logits[0], tokens)
    print(f"Perplexity: pterun {ours:.2f}, ExecuTorch {theirs:.2f}, float32 {exact:.2f}")
    return ours <= 1.01 * theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="on Hugging Face")
    parser.add_argument("folder", type=Path, help="from examples/export_chat_model.py, in float32")
    parser.add_argument("int4", type=Path, help="the same model's int4 .pte")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    reference = transformers.AutoModelForCausalLM.from_pretrained(options.name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.name)
    model = pterun.llm.load(options.folder / "model.pte", options.folder)
    equal = list(compare_greedy(model, reference, tokenizer))
    print(f"{sum(equal)} of {len(equal)} answers equal Hugging Face's")
    sys.exit(not (compare_perplexity(options.int4, reference, tokenizer) and all(equal)))


if __name__ == "__main__":
    main()
