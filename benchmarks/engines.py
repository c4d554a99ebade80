"""Each engine, set up for the lowest latency in float32. A loader returns a call's first output."""

import sys
from collections.abc import Callable
from typing import Any

Call = Callable[[], Any]


def _pterun(path: str, inputs: list[Any], threads: int) -> Call:
    import pterun

    pterun.set_num_threads(threads)
    method = pterun.load(path).load_method("forward")
    return lambda: method.execute(inputs)[0]


def _executorch(path: str, inputs: list[Any], threads: int) -> Call:
    import torch
    from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
    from executorch.runtime import Runtime

    _unsafe_reset_threadpool(threads)
    program, tensors = Runtime.get().load_program(path), list(map(torch.from_numpy, inputs))
    return lambda: program.load_method("forward").execute(tensors)[0].numpy()


def _onnx_runtime(path: str, inputs: list[Any], threads: int) -> Call:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, settings)
    named = {given.name: x for given, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, named)[0]


def _openvino(path: str, inputs: list[Any], threads: int) -> Call:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    hints = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.compile_model(path, "CPU", hints | {"INFERENCE_NUM_THREADS": threads})
    return lambda: model(inputs, share_inputs=True, share_outputs=True)[0]


# By name: the end of its file's name, and its loader.
ENGINES = {
    "pterun": (".portable.pte", _pterun),
    "pterun, XNNPACK file": (".xnnpack.pte", _pterun),
    "ExecuTorch, XNNPACK file": (".xnnpack.pte", _executorch),
    "ONNX Runtime": (".onnx", _onnx_runtime),
    "OpenVINO": (".onnx", _openvino),
}
