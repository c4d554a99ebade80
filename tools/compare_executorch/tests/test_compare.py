"""The pinned release passes, and each kind of change to a copy of it is listed."""

import importlib.util
import shutil
import zipfile
from pathlib import Path

import pytest

from tools.compare_executorch import formats, main, operators

ATEN = "torchgen/packaged/ATen/native/native_functions.yaml"
PROGRAM = "executorch/schema/program.fbs"
XNNPACK = "executorch/backends/xnnpack/serialization/schema.fbs"
LLM = "executorch/extension/llm/custom_ops/libcustom_ops_aot_lib.so"
QUANTIZED = "executorch/kernels/quantized/quantized.yaml"
RUNTIME = "executorch/lib/libexecutorch.so"


@pytest.fixture
def release(tmp_path):
    """The pinned release less its large libraries, beside torch's declarations."""
    pinned = main.pinned()
    names = [f"executorch/{name}" for name in [*formats._SCHEMAS, *formats._CONSTANTS]]
    names += [LLM, QUANTIZED, RUNTIME, "executorch/kernels/portable/functions.yaml"]
    torch = Path(importlib.util.find_spec("torchgen").origin).parents[1]
    for root, name in [*((pinned, name) for name in names), (torch, ATEN)]:
        (copy := tmp_path / "release" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / name, copy)
    return tmp_path / "release"


def test_the_names_are_those_that_the_runtime_registers():
    from executorch.runtime import Runtime

    __import__("executorch.kernels.quantized")
    __import__("executorch.extension.llm.custom_ops", fromlist=["custom_ops", "op_tile_crop_aot"])
    assert operators.names(main.pinned()) == Runtime.get().operator_registry.operator_names


def test_nothing_of_the_pinned_release_is_lacking(release, capsys):
    assert main.main([str(release)]) == 0
    report = capsys.readouterr().out
    assert report.endswith("pterun lacks nothing.\n")
    assert "Not in this release" not in report
    assert "aten::" not in report.partition("By name alone:")[2].replace("aten::sym_", "")


@pytest.mark.parametrize(
    ("name", "old", "new", "finding"),
    [
        (
            RUNTIME,
            "\0executorch_prim::neg.",
            "\0executorch_prim::abs.",
            "operator executorch_prim::abs.Scalar",
        ),
        (LLM, "llama::fallback.out", "vision::rescale.out", "operator vision::rescale.out"),
        (
            QUANTIZED,
            "::mixed_mm.out(",
            "::mixed_bmm.out(",
            "operator quantized_decomposed::mixed_bmm.out(tensor input",
        ),
        (
            QUANTIZED,
            "float eps, ",
            "",
            "signature quantized_decomposed::choose_qparams.Tensor_out(",
        ),
        (
            LLM,
            "Tensor decay, Tensor beta",
            "Tensor beta, Tensor decay",
            "signature llama::gated_delta_rule.out(",
        ),
        (
            ATEN,
            "func: tanh.out(Tensor self, ",
            "func: tanh.out(Tensor self, int n=1, ",
            "signature aten::tanh.out(tensor self, int n): ours takes 1",
        ),
        (
            ATEN,
            "func: roll(Tensor self, ",
            "func: roll(Tensor self, bool b, ",
            "signature aten::roll.out(",
        ),
        (
            XNNPACK,
            "XNNApproxGelu: _XNNNode1x1,",
            "XNNApproxGelu: _XNNNode1x1, XNNErf: _XNNNode1x1,",
            "XNNPACK node XNNErf",
        ),
        (
            XNNPACK,
            "xnn_datatype_bf16 = 14,",
            "xnn_datatype_bf16 = 14, xnn_datatype_fp8,",
            "schema member XNNDatatype.xnn_datatype_fp8",
        ),
        (XNNPACK, '"XN01"', '"XN02"', "file identifier XN02"),
        (PROGRAM, "int_val: long;", "int_val: long; scale: float;", "schema member Int.scale"),
        (
            PROGRAM,
            "int_val: long;",
            "int_val: long = 1;",
            "schema member Int.int_val: number 0 is long=1, but ours is long",
        ),
        (
            "executorch/exir/_serialize/_program.py",
            'b"eh00"',
            'b"eh01"',
            'constant EXPECTED_MAGIC = b"eh01"',
        ),
    ],
    ids=lambda value: value[:30].strip("\0"),
)
def test_a_change_is_listed(release, capsys, name, old, new, finding):
    contents = (release / name).read_bytes()
    assert old.encode() in contents
    (release / name).write_bytes(contents.replace(old.encode(), new.encode()))
    assert main.main([str(release)]) == 1
    assert f"\n  {finding}" in capsys.readouterr().out


def test_a_wheel_is_read_as_its_folder_is(release, tmp_path, capsys):
    with zipfile.ZipFile(wheel := tmp_path / "executorch.whl", "w") as archive:
        for path in release.rglob("*"):
            archive.write(path, path.relative_to(release))
    assert main.main([str(wheel)]) == 0
    report = capsys.readouterr().out
    assert main.main([str(release)]) == 0
    assert capsys.readouterr().out == report


def test_what_cannot_be_compared_does_not_pass(release, capsys):
    (release / RUNTIME).unlink()
    for source, message in [
        (release, "cannot find its runtime's library"),
        (release / PROGRAM, "is not a wheel"),
        (release / "torchgen", "does not hold executorch/schema/program.fbs"),
        (release / "absent", "is neither a version nor a wheel or folder"),
    ]:
        assert main.main([str(source)]) == 2
        assert message in capsys.readouterr().err
