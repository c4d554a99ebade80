"""The tables of docs/performance.md. Each function gives rows, the first of them its heading."""

import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import engines, footprint, models, timing
from benchmarks.engines import Engine

Rows = Iterator[list[str]]
TOLERANCE = 1e-4

_OURS = {"pterun": engines.PTERUN, "pterun, XNNPACK file": engines.PTERUN_XNNPACK}
_PEERS = {
    "ExecuTorch, XNNPACK file": engines.EXECUTORCH,
    "ONNX Runtime": engines.ONNX_RUNTIME,
    "OpenVINO": engines.OPENVINO,
}


def _export(stem: Path) -> None:
    from benchmarks.export import export

    export(stem)


@dataclass(frozen=True)
class Bench:
    folder: Path
    threads: int
    chart: Path | None

    def stem(self, model: str) -> Path:
        """Exports the model if the folder lacks it."""
        if not (self.folder / f"{model}.npz").exists():
            with timing.new_process() as process:
                process.submit(_export, self.folder / model).result()
        return self.folder / model

    def engine(self, engine: Engine, **changes: Any) -> Engine:
        return replace(replace(engine, threads=self.threads), **changes)

    def time(self, model: str, *timed: Engine) -> list[timing.Result]:
        return timing.measure(self.stem(model), [self.engine(engine) for engine in timed])


def _against_peers(bench: Bench, names: Iterable[str], chart: Path | None = None) -> Rows:
    everyone = _OURS | _PEERS
    yield ["Model", *everyone]
    speeds = {}
    for name in names:
        results = dict(zip(everyone, bench.time(name, *everyone.values()), strict=True))
        for engine, result in results.items():
            if not result.error <= TOLERANCE:
                raise SystemExit(f"{engine} is off by {result.error:.1e} on {name}")
        best = min(results[peer].milliseconds for peer in _PEERS)
        speeds[name] = {engine: best / ms for engine, (ms, _) in results.items()}
        yield [name, *(f"{float(f'{ms:.3g}'):g} ({best / ms:.2f}x)" for ms, _ in results.values())]
    means = (statistics.geometric_mean(row[e] for row in speeds.values()) for e in everyone)
    yield ["Geometric mean", *(f"{mean:.2f}x" for mean in means)]
    if chart:
        from benchmarks.chart import draw

        draw(speeds, chart)


def headline(bench: Bench) -> Rows:
    return _against_peers(bench, models.HEADLINE, bench.chart)


def others(bench: Bench) -> Rows:
    return _against_peers(bench, models.OTHERS)


def settings(bench: Bench) -> Rows:
    yield ["Model", "f32 error", "bf16 error", "bf16", "One thread", "AVX2"]
    changes: list[dict[str, Any]] = [{}, {"precision": "bf16"}, {"threads": 1}, {"isa": "avx2"}]
    for name in models.HEADLINE:
        variants = [bench.engine(engines.PTERUN, **change) for change in changes]
        usual, *changed = timing.measure(bench.stem(name), variants)
        bf16, alone, avx2 = (result.milliseconds / usual.milliseconds for result in changed)
        errors = f"{usual.error:.0e}", f"{changed[0].error:.0e}"
        yield [
            name,
            *errors,
            f"{1 / bf16:.2f}x faster",
            f"{alone:.2f}x slower",
            f"{avx2:.2f}x slower",
        ]


def int8(bench: Bench) -> Rows:
    yield ["Model", "pterun", "ExecuTorch", "Speed", "pterun's error", "ExecuTorch's error"]
    for name in models.INT8:
        ours, theirs = bench.time(name, engines.PTERUN_XNNPACK, engines.EXECUTORCH)
        times = f"{ours.milliseconds:.3g}", f"{theirs.milliseconds:.3g}"
        speed = f"{theirs.milliseconds / ours.milliseconds:.2f}x"
        yield [name, *times, speed, f"{ours.error:.3f}", f"{theirs.error:.3f}"]


def decoding(bench: Bench) -> Rows:
    yield ["Model", "pterun", "ExecuTorch", "Speed", "Weights read", "Memory bandwidth"]
    for name, decoder in models.DECODERS.items():
        results = bench.time(name, engines.PTERUN_XNNPACK, engines.EXECUTORCH)
        ours, theirs = (1000 / result.milliseconds for result in results)
        rates = ours * decoder.bytes_per_token, footprint.read_bandwidth(bench.threads)
        speeds = f"{ours:.0f} tokens/s", f"{theirs:.0f} tokens/s", f"{ours / theirs:.2f}x"
        yield [name, *speeds, *(f"{rate / 1e9:.0f} GB/s" for rate in rates)]


def start(bench: Bench) -> Rows:
    yield ["Engine", "First mobilenet_v2 result", "Peak memory", "A call of one operator"]
    everyone = _OURS | _PEERS
    calls = bench.time("one_operator", *everyone.values())
    for (name, engine), call in zip(everyone.items(), calls, strict=True):
        first = footprint.measure_start(bench.engine(engine), bench.stem("mobilenet_v2"))
        costs = f"{first.seconds:.2f} s", f"{first.peak_mib:.0f} MiB"
        yield [name, *costs, f"{call.milliseconds * 1e3:.1f} µs"]


def growth(bench: Bench) -> Rows:
    yield ["Model", "File", "Import, load and first call", "Resident afterwards"]
    for name in [*models.GROWTH, "resnet50", "vit_base"]:
        stem = bench.stem(name)
        first = footprint.measure_start(bench.engine(engines.PTERUN), stem)
        size = Path(f"{stem}{engines.PTERUN.suffix}").stat().st_size / 2**20
        yield [name, f"{size:.0f} MiB", f"{first.own_seconds:.2f} s", f"{first.own_mib:.0f} MiB"]


TABLES = {t.__name__: t for t in (headline, others, settings, int8, decoding, start, growth)}
