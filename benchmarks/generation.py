"""Times language models beside llama.cpp, on the same weights in 4 bits."""

import argparse
import os
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import footprint, llama_cpp
from benchmarks.llm_models import MODELS
from benchmarks.timing import new_process


class Phase(NamedTuple):
    prompt: int = 0
    answer: int = 0
    depth: int = 0


PHASES = {
    "Prefill of 256": Phase(prompt=256),
    "Decoding": Phase(answer=32),
    "Decoding at 1,792": Phase(answer=32, depth=1792),
}


class Pterun:
    def __init__(self, model: Path, threads: int) -> None:
        import pterun

        self._program = pterun.load(model, threads=threads)

    def tokens_per_second(self, phase: Phase) -> float:
        """After a warm-up like llama-bench's."""
        self._time(0, phase.depth // 256, 256)
        calls, tokens = (phase.answer, 1) if phase.answer else (1, phase.prompt)
        self._time(phase.depth, 1, tokens)
        return calls * tokens / self._time(phase.depth, calls, tokens)

    def _time(self, position: int, calls: int, tokens: int) -> float:
        all_tokens = np.random.default_rng(0).integers(3, 4096, (calls, 1, tokens))
        start = time.perf_counter()
        for call, some in enumerate(all_tokens):
            self._program(some, np.array([position + call * tokens]))
        return time.perf_counter() - start


def _export(stem: Path) -> None:
    from benchmarks import llm_files

    llm_files.export(stem)


def compare(stem: Path, bench: Path, threads: int, rounds: int) -> list[str]:
    """For each phase: both medians, and the median ratio of turns that were taken side by side."""
    ours, gguf, cells = Pterun(stem.with_suffix(".pte"), threads), stem.with_suffix(".gguf"), []
    for phase in PHASES.values():
        turns = [
            (
                ours.tokens_per_second(phase),
                llama_cpp.tokens_per_second(bench, gguf, threads, **phase._asdict()),
            )
            for _ in range(rounds)
        ]
        rates = [statistics.median(side) for side in zip(*turns, strict=True)]
        ratio = statistics.median(first / second for first, second in turns)
        cells.append(f"{rates[0]:,.0f} / {rates[1]:,.0f} ({ratio:.2f}x)")
    return [*cells, _share_of_bandwidth(ours, gguf.stat().st_size, threads, rounds)]


def _share_of_bandwidth(ours: Pterun, weight_bytes: int, threads: int, rounds: int) -> str:
    """Each token reads every weight once. A shared machine's bandwidth changes by the second."""
    turns = [
        (
            weight_bytes * ours.tokens_per_second(PHASES["Decoding"]),
            footprint.read_bandwidth(threads, passes=2),
        )
        for _ in range(rounds)
    ]
    rate, bandwidth = (statistics.median(side) / 1e9 for side in zip(*turns, strict=True))
    share = statistics.median(first / second for first, second in turns)
    return f"{rate:.0f} / {bandwidth:.0f} GB/s ({share:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the models and llama.cpp's builds")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--avx2", action="store_true", help="hold both engines to AVX2")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.avx2:
        os.environ["PTERUN_ISA"] = "avx2"
    options.folder.mkdir(parents=True, exist_ok=True)
    bench = llama_cpp.build(options.folder / "llama_cpp", only_avx2=options.avx2)
    for name in options.models:
        if not (options.folder / f"{name}.pte").exists():
            with new_process() as process:
                process.submit(_export, options.folder / name).result()

    print(f"| Model | {' | '.join(PHASES)} | Weights read |\n| --- |{' --: |' * (len(PHASES) + 1)}")
    for name in options.models:
        cells = compare(options.folder / name, bench, options.threads, options.rounds)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
