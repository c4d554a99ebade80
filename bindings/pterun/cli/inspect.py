"""Describe a program, and say whether this build can run it."""

import argparse
import json
from typing import Any

import pterun


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true")


def _value(info: pterun.ValueInfo) -> dict[str, Any]:
    if tensor := info.tensor:
        shape = {"shape": tensor.sizes(), "shape_is_upper_bound": tensor.is_dynamic()}
        return {"kind": info.kind, "dtype": tensor.dtype_name(), **shape}
    return {"kind": info.kind}


def _load_error(program: pterun.Program, name: str) -> str | None:
    try:
        program.load_method(name)
    except pterun.Error as error:
        return str(error).removeprefix(f"{name}: ")
    return None


def _method(program: pterun.Program, name: str) -> dict[str, Any]:
    metadata, runtime = program.metadata(name), pterun.Runtime.get()
    backends = set(runtime.backend_registry.registered_backend_names)
    return {
        "name": name,
        "inputs": list(map(_value, metadata.inputs)),
        "outputs": list(map(_value, metadata.outputs)),
        "operators": metadata.operators,
        "delegates": metadata.backends,
        "missing_operators": sorted(
            metadata.operators.keys() - runtime.operator_registry.operator_names
        ),
        "missing_backends": sorted(metadata.backends.keys() - backends),
        "error": _load_error(program, name),
    }


def _print(text: str) -> None:
    """Names come from the file, so they must not reach the terminal as control codes."""
    print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text))


def _print_method(metadata: pterun.MethodMeta, report: dict[str, Any]) -> None:
    _print(f"method {report['name']}")
    for noun, infos in (("input", metadata.inputs), ("output", metadata.outputs)):
        for index, info in enumerate(infos):
            _print(f"  {noun} {index}: {info!r}")
    missing = {*report["missing_operators"], *report["missing_backends"]}
    for heading in ("operators", "delegates"):
        if report[heading]:
            _print(f"  {heading}:")
        for name, calls in report[heading].items():
            _print(f"  {calls:7}  {name}{'  (missing)' if name in missing else ''}")
    if report["error"]:
        _print(f"  cannot run: {report['error']}")


def main(program: pterun.Program, options: argparse.Namespace) -> None:
    methods = [_method(program, name) for name in sorted(program.method_names)]
    if options.json:
        print(json.dumps({"weight_bytes": program.weight_bytes, "methods": methods}, indent=2))
        return
    print(f"weights: {program.weight_bytes:,} bytes")
    for report in methods:
        _print_method(program.metadata(report["name"]), report)
