"""Each engine, set up for the lowest latency. A loader gives a call from inputs to an output."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Call = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Engine:
    load: Callable[["Engine", str], Call]
    suffix: str  # The end of its file's name.
    threads: int = 2
    precision: Any = "f32"  # This and the cap are pterun's.
    isa: str = ""


def _pterun(engine: Engine, path: str) -> Call:
    import pterun

    pterun.set_num_threads(engine.threads)
    method = pterun.load(path, precision=engine.precision).load_method("forward")
    return lambda inputs: method.execute(inputs)[0]


def _executorch(engine: Engine, path: str) -> Call:
    import torch
    from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
    from executorch.runtime import Runtime

    _unsafe_reset_threadpool(engine.threads)
    program = Runtime.get().load_program(path)
    return lambda inputs: (
        program.load_method("forward").execute(list(map(torch.from_numpy, inputs)))[0].numpy()
    )


def _onnx_runtime(engine: Engine, path: str) -> Call:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = engine.threads
    session = onnxruntime.InferenceSession(path, settings)
    names = [given.name for given in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def _openvino(engine: Engine, path: str) -> Call:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    hints = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.compile_model(path, "CPU", hints | {"INFERENCE_NUM_THREADS": engine.threads})
    return lambda inputs: model(inputs, share_inputs=True, share_outputs=True)[0]


PTERUN = Engine(_pterun, ".portable.pte")
PTERUN_XNNPACK = Engine(_pterun, ".xnnpack.pte")
EXECUTORCH = Engine(_executorch, ".xnnpack.pte")
ONNX_RUNTIME = Engine(_onnx_runtime, ".onnx")
OPENVINO = Engine(_openvino, ".onnx")
