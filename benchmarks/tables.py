"""The tables of docs/performance.md about one caller on a fixed number of threads."""

import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks import engines, footprint, models
from benchmarks.bench import TOLERANCE, Bench, Rows, three_digits
from benchmarks.roofline import roofline
from benchmarks.timing import Result

_OURS = {"pterun": engines.PTERUN, "pterun, XNNPACK file": engines.PTERUN_XNNPACK}
_PEERS = {
    "ExecuTorch, XNNPACK file": engines.EXECUTORCH,
    "ONNX Runtime": engines.ONNX_RUNTIME,
    "OpenVINO": engines.OPENVINO,
}
_ON_XNNPACK_FILES = engines.PTERUN_XNNPACK, engines.EXECUTORCH


def _cell(result: Result, best: float) -> str:
    remark = "" if result.error <= TOLERANCE else f", off by {result.error:.0e}"
    return f"{three_digits(result.milliseconds)} ({best / result.milliseconds:.2f}x{remark})"


def against_peers(bench: Bench, names: Iterable[str], chart: Path | None = None) -> Rows:
    everyone = {name: bench.engine(engine) for name, engine in (_OURS | _PEERS).items()}
    yield ["Model", *everyone]
    speeds = {}
    for name in bench.chosen(names):
        results = bench.time_checked(name, everyone)
        times = {engine: result.milliseconds for engine, result in results.items()}
        best = min(times[peer] for peer in _PEERS)
        speeds[name] = {engine: best / ms for engine, ms in times.items()}
        yield [name, *(_cell(result, best) for result in results.values())]
    if not speeds:
        return
    means = (statistics.geometric_mean(row[e] for row in speeds.values()) for e in everyone)
    yield ["Geometric mean", *(f"{mean:.2f}x" for mean in means)]
    if chart:
        from benchmarks.chart import draw

        draw(speeds, chart)


def headline(bench: Bench) -> Rows:
    return against_peers(bench, models.HEADLINE, bench.chart)


def others(bench: Bench) -> Rows:
    return against_peers(bench, models.OTHERS)


def families(bench: Bench) -> Rows:
    return against_peers(bench, models.FAMILIES)


def tasks(bench: Bench) -> Rows:
    return against_peers(bench, models.TASKS)


def settings(bench: Bench) -> Rows:
    yield ["Model", "f32 error", "bf16 error", "bf16", "One thread", "AVX2"]
    changes: list[dict[str, Any]] = [{}, {"precision": "bf16"}, {"threads": 1}, {"isa": "avx2"}]
    for name in bench.chosen(models.HEADLINE):
        variants = [bench.engine(engines.PTERUN, **change) for change in changes]
        usual, *changed = bench.time(name, *variants)
        bf16, alone, avx2 = (result.milliseconds / usual.milliseconds for result in changed)
        errors = f"{usual.error:.0e}", f"{changed[0].error:.0e}"
        yield [
            name,
            *errors,
            f"{1 / bf16:.2f}x faster",
            f"{alone:.2f}x slower",
            f"{avx2:.2f}x slower",
        ]


def batches(bench: Bench) -> Rows:
    return against_peers(bench, models.BATCHES)


def bfloat16(bench: Bench) -> Rows:
    yield ["Model", "pterun", "OpenVINO", "Speed", "pterun's error", "OpenVINO's error"]
    both = [bench.engine(each, precision="bf16") for each in (engines.PTERUN, engines.OPENVINO)]
    for name in bench.chosen(models.HEADLINE):
        ours, theirs = bench.time(name, *both)
        times = three_digits(ours.milliseconds), three_digits(theirs.milliseconds)
        speed = f"{theirs.milliseconds / ours.milliseconds:.2f}x"
        yield [name, *times, speed, f"{ours.error:.0e}", f"{theirs.error:.0e}"]


def int8(bench: Bench) -> Rows:
    yield ["Model", "pterun", "ExecuTorch", "OpenVINO", "pterun's error", "ExecuTorch's error"]
    everyone = [*map(bench.engine, (*_ON_XNNPACK_FILES, engines.OPENVINO_INT8))]
    for name in bench.chosen([*models.INT8, *models.INT8_FAMILIES]):
        ours, *peers = bench.time(name, *everyone)
        theirs = (
            f"{three_digits(peer.milliseconds)} ({peer.milliseconds / ours.milliseconds:.2f}x)"
            for peer in peers
        )
        errors = f"{ours.error:.3f}", f"{peers[0].error:.3f}"
        yield [name, three_digits(ours.milliseconds), *theirs, *errors]


def decoding(bench: Bench) -> Rows:
    yield ["Model", "pterun", "ExecuTorch", "Speed", "Weights read", "Memory bandwidth"]
    for name in bench.chosen(models.DECODERS):
        decoder = models.DECODERS[name]
        results = bench.time(name, *map(bench.engine, _ON_XNNPACK_FILES))
        ours, theirs = (1000 / result.milliseconds for result in results)
        rates = ours * decoder.bytes_per_token, footprint.read_bandwidth(bench.threads)
        speeds = f"{ours:.0f} tokens/s", f"{theirs:.0f} tokens/s", f"{ours / theirs:.2f}x"
        yield [name, *speeds, *(f"{rate / 1e9:.0f} GB/s" for rate in rates)]


def start(bench: Bench) -> Rows:
    yield ["Engine", "First mobilenet_v2 result", "Peak memory", "A call of one operator"]
    everyone = _OURS | _PEERS
    calls = bench.time("one_operator", *map(bench.engine, everyone.values()))
    for (name, engine), call in zip(everyone.items(), calls, strict=True):
        first = footprint.measure_start(bench.engine(engine), bench.stem("mobilenet_v2", engine))
        costs = f"{first.seconds:.2f} s", f"{first.peak_mib:.0f} MiB"
        yield [name, *costs, f"{call.milliseconds * 1e3:.1f} µs"]


def growth(bench: Bench) -> Rows:
    yield ["Model", "File", "Import, load and first call", "Resident afterwards"]
    for name in bench.chosen([*models.GROWTH, "resnet50", "vit_base"]):
        stem = bench.stem(name, engines.PTERUN)
        first = footprint.measure_start(bench.engine(engines.PTERUN), stem)
        size = Path(f"{stem}{engines.PTERUN.suffix}").stat().st_size / 2**20
        yield [name, f"{size:.0f} MiB", f"{first.own_seconds:.2f} s", f"{first.own_mib:.0f} MiB"]


TABLES = {
    table.__name__: table
    for table in (
        headline,
        others,
        families,
        tasks,
        batches,
        roofline,
        settings,
        bfloat16,
        int8,
        decoding,
        start,
        growth,
    )
}
