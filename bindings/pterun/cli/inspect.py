"""Describe a program, and exit with 1 if this build cannot run all of it."""

import argparse
import contextlib
import json
import math
import warnings
from typing import Any

import numpy as np

import pterun
from pterun.cli import terminal

# The most elements of a constant tensor that a report holds, and that its text shows.
_MOST_ELEMENTS = 4096
_MOST_PRINTED = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true")


def _tensor(tensor: pterun.TensorInfo) -> dict[str, Any]:
    shape = {"shape": tensor.sizes(), "shape_is_upper_bound": tensor.is_dynamic()}
    return {"dtype": tensor.dtype_name(), **shape}


def _value(info: pterun.ValueInfo, name: str | None) -> dict[str, Any]:
    named = {"name": name} if name else {}
    return {**named, "kind": info.kind, **(_tensor(info.tensor) if info.tensor else {})}


def _buffer(info: pterun.BufferInfo) -> dict[str, Any]:
    named = {"name": info.name} if info.name else {}
    return {**named, **_tensor(info.tensor), "has_first_contents": info.has_first_contents}


def _for_json(value: Any) -> Any:
    """JSON has no infinity, NaN or complex number, so those become strings."""
    if isinstance(value, np.ndarray):
        is_bfloat16 = value.dtype.name == "bfloat16"
        return _for_json((value.astype(np.float32) if is_bfloat16 else value).tolist())
    if isinstance(value, list):
        return list(map(_for_json, value))
    is_odd = isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value))
    return str(value) if is_odd else value


class _Report:
    """What can be said of one method."""

    def __init__(self, program: pterun.Program, name: str, device: str) -> None:
        self.device = device
        self.metadata = metadata = program.metadata(name)
        runtime = pterun.Runtime.get()
        self.missing_operators = (
            metadata.operators.keys() - runtime.operator_registry.operator_names
        )
        self.missing_backends = metadata.backends.keys() - set(
            runtime.backend_registry.registered_backend_names
        )
        self.error: str | None = None
        self.buffers: list[pterun.BufferInfo] | None = None  # Only a loaded method knows them.
        self.cpu_operators: dict[str, int] | None = None  # Likewise, and on another device.
        self.constants: list[Any] = []
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pterun.CpuFallbackWarning)
                method = program.load_method(name)
            self.buffers = method.buffers
            if device.partition(":")[0] != "cpu":
                self.cpu_operators = method.cpu_operators
            if not (metadata.inputs or metadata.operators or metadata.backends or self.buffers):
                with contextlib.suppress(pterun.UnsupportedError):  # numpy may lack the dtype.
                    self.constants = method()
        except pterun.Error as error:
            self.error = str(error).removeprefix(f"{name}: ")

    def as_json(self) -> dict[str, Any]:
        metadata = self.metadata
        outputs = list(map(_value, metadata.outputs, metadata.output_names))
        for output, constant in zip(outputs, self.constants, strict=False):
            if np.size(constant) <= _MOST_ELEMENTS:
                output["value"] = _for_json(constant)
        return {
            "name": metadata.name(),
            "inputs": list(map(_value, metadata.inputs, metadata.input_names)),
            "needs_names": metadata.needs_names,
            "outputs": outputs,
            "buffers": None if self.buffers is None else list(map(_buffer, self.buffers)),
            "operators": metadata.operators,
            "delegates": metadata.backends,
            "cpu_operators": self.cpu_operators,
            "missing_operators": sorted(self.missing_operators),
            "missing_backends": sorted(self.missing_backends),
            "error": self.error,
        }

    def as_lines(self) -> list[str]:
        metadata = self.metadata
        lines = [f"method {metadata.name()}"]
        for index, info in enumerate(metadata.inputs):
            lines.append(
                f"  {terminal.label(f'input {index}', metadata.input_names[index])}: {info!r}"
            )
        for index, info in enumerate(metadata.outputs):
            label = terminal.label(f"output {index}", metadata.output_names[index])
            value = f" = {_as_text(self.constants[index])}" if self.constants else ""
            lines.append(f"  {label}: {info!r}{value}")
        for index, (name, tensor, has_contents) in enumerate(self.buffers or ()):
            start = (
                "starts as the file says"
                if has_contents
                else "starts as zeros: the file gives no first contents"
            )
            lines.append(f"  {terminal.label(f'buffer {index}', name)}: {tensor!r}, {start}")
        for heading, uses, missing in (
            ("operators", metadata.operators, self.missing_operators),
            ("delegates", metadata.backends, self.missing_backends),
        ):
            if uses:
                lines.append(f"  {heading}:")
            for name, calls in uses.items():
                lines.append(f"  {calls:7}  {name}{'  (missing)' if name in missing else ''}")
        if self.cpu_operators:
            lines.append("  left on the CPU, with copies:")
            lines += [f"  {calls:7}  {name}" for name, calls in self.cpu_operators.items()]
        elif self.cpu_operators is not None:
            lines.append(f"  all but shape arithmetic runs on {self.device}")
        if self.error:
            lines.append(f"  cannot run: {self.error}")
        return lines


def _as_text(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return repr(value)
    return " ".join(np.array2string(value, separator=", ", threshold=_MOST_PRINTED).split())


def main(program: pterun.Program, options: argparse.Namespace) -> int:
    reports = [_Report(program, name, options.device) for name in sorted(program.method_names)]
    if options.json:
        methods = [report.as_json() for report in reports]
        print(json.dumps({"weight_bytes": program.weight_bytes, "methods": methods}, indent=2))
    else:
        print(f"weights: {program.weight_bytes:,} bytes")
        for report in reports:
            print(*map(terminal.escaped, report.as_lines()), sep="\n")
    return int(any(report.error for report in reports))
