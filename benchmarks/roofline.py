"""The least time that a model's products and weights allow on this machine. Needs a C compiler."""

import ctypes
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks import engines, footprint, models
from benchmarks.bench import Bench, Rows, pterun_for, three_digits
from benchmarks.timing import new_process

# So many that the system has time to put the threads on different cores.
_ROUNDS = 300_000_000


class Work(NamedTuple):
    operations: int  # Of its products and convolutions as they are written. A multiply-add is two.
    weight_bytes: int  # Without the tables that it only picks rows from.


def peak_operations(threads: int, is_int8: bool) -> float:
    """A second, in multiply-adds that touch no memory: the best of five, or 0 if there are none."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(threads) as pool:
        source, library = Path(__file__).with_name("multiply_add.c"), f"{folder}/multiply_add.so"
        flags = "-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        multiply_add = ctypes.CDLL(library)["multiply_add_bytes" if is_int8 else "multiply_add"]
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
    bandwidth = footprint.read_bandwidth(bench.threads)
    bounds = "Peak, GOP/s", "Products", f"Weights at {bandwidth / 1e9:.0f} GB/s"
    yield ["Model", *bounds, "pterun", "Fastest peer", "Speed", "Speed at the roofline"]
    for name in bench.chosen([*models.HEADLINE, *models.OTHERS, *models.INT8]):
        is_int8 = name in models.INT8
        if not (peak := peak_operations(bench.threads, is_int8)):
            continue
        with new_process() as process:
            work = process.submit(_count, name).result()
        rivals = [engines.OPENVINO_INT8] if is_int8 else [engines.ONNX_RUNTIME, engines.OPENVINO]
        everyone = map(bench.engine, (pterun_for(name), engines.EXECUTORCH, *rivals))
        ours, *peers = (result.milliseconds for result in bench.time(name, *everyone))
        weight_bytes = work.weight_bytes / (4 if is_int8 else 1)
        least = 1e3 * work.operations / peak, 1e3 * weight_bytes / bandwidth
        shares = (f"{three_digits(ms)} ({max(least) / ms:.0%})" for ms in (ours, min(peers)))
        speeds = (f"{min(peers) / ms:.2f}x" for ms in (ours, max(least)))
        yield [name, f"{peak / 1e9:.0f}", *map(three_digits, least), *shares, *speeds]
