"""How each engine is loaded. A loader gives one call, from inputs to an output, for each caller."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Call = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Engine:
    load: Callable[["Engine", str], list[Call]]
    suffix: str  # The end of its file's name.
    threads: int = 2
    callers: int = 1  # Threads that call one loaded model at once.
    processes: int = 1  # That each load the model, and run at once.
    cpus: tuple[int, ...] = ()  # Its affinity, if it is restricted.
    precision: Any = "f32"  # For pterun and OpenVINO.
    # These two are pterun's.
    isa: str = ""
    wheel: str = ""  # An unzipped wheel to import it from.


def _pterun(engine: Engine, path: str) -> list[Call]:
    if engine.wheel:
        sys.path.insert(0, engine.wheel)
    import pterun

    pterun.set_num_threads(engine.threads)
    method = pterun.load(path, precision=engine.precision).load_method("forward")
    return [lambda inputs: method.execute(inputs)[0]] * engine.callers


def _executorch(engine: Engine, path: str) -> list[Call]:
    import torch
    from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
    from executorch.runtime import Runtime

    _unsafe_reset_threadpool(engine.threads)

    def new_call() -> Call:
        program = Runtime.get().load_program(path)
        return lambda inputs: (
            program.load_method("forward").execute(list(map(torch.from_numpy, inputs)))[0].numpy()
        )

    return [new_call() for _ in range(engine.callers)]


def _onnx_runtime(engine: Engine, path: str) -> list[Call]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    # Each caller computes too, so the session's own threads get only the cores that are left.
    settings.intra_op_num_threads = max(engine.threads - engine.callers, 0) + 1
    session = onnxruntime.InferenceSession(path, settings)
    names = [given.name for given in session.get_inputs()]

    def call(inputs: list[Any]) -> Any:
        return session.run(None, dict(zip(names, inputs, strict=True)))[0]

    return [call] * engine.callers


def _openvino_requests(engine: Engine, path: str, mode: str) -> list[Any]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    hints = {"PERFORMANCE_HINT": mode, "INFERENCE_PRECISION_HINT": engine.precision}
    model = openvino.compile_model(path, "CPU", hints | {"INFERENCE_NUM_THREADS": engine.threads})
    return [model.create_infer_request() for _ in range(engine.callers)]


def _openvino(engine: Engine, path: str) -> list[Call]:
    def call_of(request: Any) -> Call:
        return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return [call_of(request) for request in _openvino_requests(engine, path, "LATENCY")]


def _openvino_throughput(engine: Engine, path: str) -> list[Call]:
    def call_of(request: Any) -> Call:
        def call(inputs: list[Any]) -> Any:
            request.start_async(inputs, share_inputs=True)
            request.wait()
            return request.get_output_tensor(0).data

        return call

    return [call_of(request) for request in _openvino_requests(engine, path, "THROUGHPUT")]


PTERUN = Engine(_pterun, ".portable.pte")
PTERUN_XNNPACK = Engine(_pterun, ".xnnpack.pte")
EXECUTORCH = Engine(_executorch, ".xnnpack.pte")
ONNX_RUNTIME = Engine(_onnx_runtime, ".onnx")
OPENVINO = Engine(_openvino, ".onnx")
OPENVINO_INT8 = Engine(_openvino, ".xml")
OPENVINO_THROUGHPUT = Engine(_openvino_throughput, ".onnx")
