"""The tables of docs/performance.md about many cores and many callers."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from benchmarks import engines, jobs, models, timing
from benchmarks.bench import Bench, Rows, physical_cores, pterun_for, three_digits
from benchmarks.engines import Engine

_RIVALS = {
    "pterun": engines.PTERUN,
    "ONNX Runtime": engines.ONNX_RUNTIME,
    "OpenVINO": engines.OPENVINO,
}
_SCALED_THREADS = (16, 64)


def _core_counts(bench: Bench) -> list[int]:
    """The powers of two below the most that may be used, and that number."""
    most = min(bench.threads, len(physical_cores()))
    return sorted({most, *(2**power for power in range(most.bit_length()))})


def _on_cores(engine: Engine, cores: int, callers: int = 1) -> Engine:
    return replace(engine, threads=cores, cpus=physical_cores()[:cores], callers=callers)


def _sweep(
    bench: Bench,
    cores: int,
    timed: Mapping[str, Engine],
    figure: Callable[[timing.Result], float],
    speed: Callable[[timing.Result], float],
) -> Rows:
    leads = []
    for name in bench.chosen(models.HEADLINE):
        ours, *peers = bench.time_checked(name, timed).values()
        leads.append(speed(ours) / max(map(speed, peers)))
        figures = (three_digits(figure(result)) for result in (ours, *peers))
        yield [name, str(cores), *figures, f"{leads[-1]:.2f}x"]
    if leads:
        mean = statistics.geometric_mean(leads)
        yield ["Geometric mean", str(cores), *[""] * len(timed), f"{mean:.2f}x"]


def latency(bench: Bench) -> Rows:
    yield ["Model", "Cores", *_RIVALS, "Against the best peer"]
    for cores in _core_counts(bench):
        timed = {name: _on_cores(engine, cores) for name, engine in _RIVALS.items()}
        yield from _sweep(
            bench, cores, timed, lambda r: r.milliseconds, lambda r: 1 / r.milliseconds
        )


def throughput(bench: Bench) -> Rows:
    everyone = _RIVALS | {"OpenVINO, throughput mode": engines.OPENVINO_THROUGHPUT}
    yield ["Model", "Cores", *everyone, "Against the best peer"]
    for cores in _core_counts(bench):
        timed = {name: _on_cores(engine, cores, callers=cores) for name, engine in everyone.items()}
        yield from _sweep(bench, cores, timed, lambda r: r.per_second, lambda r: r.per_second)


def callers(bench: Bench) -> Rows:
    yield ["Model", "Two callers", "Two one-thread processes", "Ratio"]
    shared = _on_cores(engines.PTERUN, 2, callers=2)
    timed = {"callers": shared, "processes": replace(shared, threads=1, callers=1, processes=2)}
    for name in bench.chosen(models.HEADLINE):
        together, apart = bench.time_checked(name, timed).values()
        ratio = timing.relative_speed([together], [apart])
        yield [
            name,
            three_digits(together.per_second),
            three_digits(apart.per_second),
            f"{ratio:.2f}x",
        ]


def _record(bench: Bench, model: str, *threads: int) -> list[list[jobs.Operator]]:
    engine = pterun_for(model)
    stem = bench.stem(model, engine)
    inputs, _ = timing.read_case(stem)
    if decoder := models.DECODERS.get(model):
        inputs[1][0] = decoder.capacity // 2
    with timing.new_process() as process:
        path = f"{stem}{engine.suffix}"
        return process.submit(jobs.record, path, inputs, threads, bench.schedule.rounds).result()


def scaling(bench: Bench) -> Rows:
    columns = "Serial share", "Tasks", "Speed-up"
    yield ["Model", *(f"{column}, {n}" for n in _SCALED_THREADS for column in columns)]
    for name in bench.chosen(models.REALISTIC):
        alone, *recordings = _record(bench, name, 1, *_SCALED_THREADS)
        row = [name]
        for operators in recordings:
            serial = sum(op.serial_ns for op in operators) / sum(op.work_ns for op in operators)
            speed_up = sum(op.work_ns for op in alone) / sum(op.span_ns for op in operators)
            row += [f"{serial:.1%}", str(jobs.median_tasks(operators)), f"{speed_up:.1f}x"]
        yield row


def bottlenecks(bench: Bench) -> Rows:
    """The operators that would take the longest on the most threads."""
    yield ["Model", "Operator", "Calls", "Tasks", "Work, µs", "Span, µs", "Share of the span"]
    for name in bench.chosen(models.REALISTIC):
        [operators] = _record(bench, name, max(_SCALED_THREADS))
        total = sum(op.span_ns for op in operators)
        by_name = defaultdict(list)
        for op in operators:
            by_name[op.name].append(op)
        for calls in sorted(by_name.values(), key=lambda calls: -sum(op.span_ns for op in calls)):
            work, span = sum(op.work_ns for op in calls), sum(op.span_ns for op in calls)
            if span >= 0.04 * total:
                counts = len(calls), jobs.median_tasks(calls), work // 1000, span // 1000
                yield [name, calls[0].name, *map(str, counts), f"{span / total:.0%}"]


TABLES = {t.__name__: t for t in (latency, throughput, callers, scaling, bottlenecks)}
