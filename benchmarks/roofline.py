"""The least time that a model's products and weights allow on this machine. Needs a C compiler."""

import ctypes
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks import engines, footprint, models
from benchmarks.bench import Bench, Rows, three_digits
from benchmarks.timing import new_process

# So many that the system has time to put the threads on different cores.
_ROUNDS = 300_000_000


class Work(NamedTuple):
    operations: int  # Of its products and convolutions as they are written. A multiply-add is two.
    weight_bytes: int  # Without the tables that it only picks rows from.


def peak_operations(threads: int) -> float:
    """A second, in multiply-adds of float32 that touch no memory. The best of five."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(threads) as pool:
        source, library = Path(__file__).with_name("multiply_add.c"), f"{folder}/multiply_add.so"
        flags = "-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        multiply_add = ctypes.CDLL(library).multiply_add
        rates = []
        for _ in range(5):
            start = time.perf_counter()
            in_a_round = sum(pool.map(multiply_add, [_ROUNDS] * threads))
            rates.append(2 * in_a_round * _ROUNDS / (time.perf_counter() - start))
    return max(rates)


def _count(name: str) -> Work:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    from benchmarks.export import make

    module, inputs = make(models.MODELS[name])
    # The counter knows neither the CPU's fused attention nor its recurrent layers.
    torch.backends.mkldnn.enabled = False
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(*inputs)
    parts = (part for part in module.modules() if not isinstance(part, torch.nn.Embedding))
    weights = {weight for part in parts for weight in part.parameters(recurse=False)}
    return Work(counter.get_total_flops(), sum(weight.nbytes for weight in weights))


def roofline(bench: Bench) -> Rows:
    peak, bandwidth = peak_operations(bench.threads), footprint.read_bandwidth(bench.threads)
    bounds = f"Products at {peak / 1e9:.0f} GFLOP/s", f"Weights at {bandwidth / 1e9:.0f} GB/s"
    yield ["Model", "pterun", *bounds, "Share of the roofline"]
    for name in bench.chosen([*models.HEADLINE, *models.OTHERS]):
        with new_process() as process:
            work = process.submit(_count, name).result()
        [result] = bench.time(name, bench.engine(engines.PTERUN))
        least = 1e3 * work.operations / peak, 1e3 * work.weight_bytes / bandwidth
        times = map(three_digits, (result.milliseconds, *least))
        yield [name, *times, f"{max(least) / result.milliseconds:.0%}"]
