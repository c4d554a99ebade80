"""All that the bundle can run, in order."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Part:
    summary: str
    cases: str  # module.function, which makes them from a Setup.
    # The parts of a stage run at once.
    stage: str
    shards: int = 1  # On 16 cores.
    is_check: bool = True  # It fails if it does not finish.
    is_optional: bool = False  # It never fails the run.


def _timing(summary: str, cases: str, stage: str) -> Part:
    return Part(summary, cases, stage, is_check=False)


PARTS = {
    "machine": Part("The GPU and the versions", "machine.cases", "machine"),
    "fixtures": Part("The fixtures, launched and replayed", "small_programs.fixtures", "checks"),
    "operators": Part("The operator sweep", "small_programs.operators", "checks", shards=4),
    "graphs": Part("Random graphs of what the passes fuse", "small_programs.graphs", "checks"),
    "suites": Part("The suites of tests/cuda", "suites.cases", "checks", shards=2),
    "models": Part("The models against eager", "models.against_eager", "checks", shards=2),
    "xnnpack": Part("Their XNNPACK files against the CPU", "models.against_the_cpu", "checks"),
    "llm": Part("int4 language models against eager", "language_models.checks", "checks"),
    "streams": Part("Threads, DLPack, stream order and errors", "streams.cases", "checks"),
    "cclabel": Part("cclabel against scipy's labels", "labels.checks", "checks"),
    "compile": Part(
        "torch.compile, ahead of `speed`", "speed.compilations", "checks", 6, False, True
    ),
    "speed": _timing("Milliseconds a call, at batch 1", "speed.latencies", "speed"),
    "decoding": _timing("int4 decoding", "language_models.timings", "decoding"),
    "first-result": _timing("Seconds to a new process's first result", "speed.starts", "starts"),
    "cclabel-speed": _timing("Milliseconds for 2048 x 2048", "labels.timings", "labels"),
    "profiles": _timing("Where the time goes: see profiles.md", "profiles.cases", "profiles"),
    "cpu-scaling": _timing("Milliseconds on the CPU, by threads", "speed.scaling", "scaling"),
}

# The parts that each tool of compute-sanitizer repeats, for as long as the stage lasts.
_WITHOUT_TORCH_KERNELS = ["fixtures", "operators", "graphs", "suites", "xnnpack"]
SANITIZERS = {
    "memcheck": [*_WITHOUT_TORCH_KERNELS, "cclabel"],
    "racecheck": _WITHOUT_TORCH_KERNELS,
    "synccheck": _WITHOUT_TORCH_KERNELS,
    "initcheck": _WITHOUT_TORCH_KERNELS,
}

# Each stage's share of the time. What it leaves goes to the later ones.
STAGES = {
    "machine": 3,
    "checks": 20,
    "speed": 11,
    "decoding": 2,
    "starts": 2,
    "labels": 1,
    "profiles": 3,
    "sanitizers": 9,
    "scaling": 3,
}
