"""The pterun command."""

import json
import re
from pathlib import Path

import numpy as np
import programs
import pytest

import pterun
from pterun import cli

LINEAR = programs.path("linear")


@pytest.fixture
def command(capsys, tmp_path, monkeypatch, restore_threads):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert cli.main(list(map(str, arguments))) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run


def test_inspect(command):
    printed = command("inspect", programs.path("encoder_dynamic"))
    assert "method forward\n  input 0: int64<=[4, 40]\n" in printed
    assert "  output 0: float32<=[4, 40, 24]\n" in printed
    assert re.search(r" 2  aten::embedding\.out\n", printed)
    assert "cannot run" not in printed


def test_inspect_says_what_is_missing(command):
    printed = command("inspect", programs.path("plugins"))
    assert "1  fixtures::halve.out  (missing)\n" in printed
    assert "  delegates:\n        1  AffineBackend  (missing)\n  cannot run: needs" in printed
    (method,) = json.loads(command("inspect", programs.path("plugins"), "--json"))["methods"]
    assert method["inputs"] == [
        {"kind": "tensor", "dtype": "float32", "shape": [2, 3], "shape_is_upper_bound": False}
    ]
    assert (method["missing_operators"], method["missing_backends"], method["delegates"]) == (
        ["fixtures::halve.out"], ["AffineBackend"], {"AffineBackend": 1},
    )  # fmt: skip


def test_inspect_counts_outside_weights(command):
    pte = programs.path("external_weights")
    alone = json.loads(command("inspect", pte, "--json"))
    assert alone["weight_bytes"] == 0
    assert "is kept in a .ptd file" in alone["methods"][0]["error"]
    whole = json.loads(command("inspect", pte, "--json", "--data", pte.with_suffix(".ptd")))
    assert whole["weight_bytes"] == 4 * (4 * 2 * 3 * 3 + 4 + 3 * 16 + 3)
    assert whole["methods"][0]["error"] is None


def test_inspect_prints_no_control_codes(command):
    Path("odd.pte").write_bytes(LINEAR.read_bytes().replace(b"causal", b"\x1b[2J\nx"))
    assert "method \\x1b[2J\\nx\n" in command("inspect", "odd.pte")


def saved_outputs(path="out.npz"):
    with np.load(path) as arrays:
        return [arrays[f"out{index}"] for index in range(len(arrays.files))]


def test_run_takes_arrays_in_any_arrangement(command):
    (ids, mask), [expected] = programs.calls("encoder_dynamic")[0]
    np.save("ids.npy", ids)
    np.save("mask.npy", mask)
    np.savez("named.npz", ids=ids, attention=mask)
    np.savez("numbered.npz", out0=expected, in1=mask, in0=ids)
    for files in (["ids.npy", "mask.npy"], ["named.npz"], ["numbered.npz"]):
        printed = command("run", programs.path("encoder_dynamic"), "-o", "out.npz", *files)
        assert printed == "out0: float32[2, 9, 24]\n"
        programs.assert_matches(*saved_outputs(), expected)


def test_run_with_numbers_given_or_left_out(command):
    [(inputs, [expected])] = programs.calls("numbers")
    for given in (inputs, inputs[:1]):
        np.savez("in.npz", *given)
        command("run", programs.path("numbers"), "in.npz", "-o", "out.npz")
        programs.assert_matches(*saved_outputs(), expected)


def test_run_prints_without_an_output_file(command):
    assert command("run", LINEAR, "--method", "table") == "out0: int64[3]\n[0 1 2]\n"


def test_a_failed_write_leaves_the_old_file(command, monkeypatch, tmp_path):
    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    Path("out.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fill_the_disk)
    complaint = command("run", LINEAR, "--method", "size", "-o", "out.npz", status=2)
    assert complaint == "pterun: cannot write out.npz: No space left on device\n"
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"out.npz": b"old"}


def test_bench(command):
    options = ["--calls", 7, "--threads", 3, "--profile", "--trace", "trace.json"]
    printed = command("bench", programs.path("resnet"), *options)
    assert printed.startswith("forward: 3 threads")
    median = float(re.search(r"median  (\S+) ms over 7 calls", printed)[1])
    low, high = map(float, re.search(r"spread  (\S+) to (\S+) ms", printed).groups())
    assert 0 < low <= median <= high
    assert sum(map(float, re.findall(r"(\S+)%", printed))) == pytest.approx(100, abs=1)
    assert re.search(r"% +\d+  aten::max_pool2d_with_indices\.out\n", printed)

    whole, *spans = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert spans[-1]["args"]["output_shape"] == [2, 10]
    ends = [0, *(span["ts"] + span["dur"] for span in spans)]
    assert all(span["ts"] >= end - 1e-6 for span, end in zip(spans, ends, strict=False))
    assert ends[-1] <= whole["dur"]


def test_sdk_folders(command):
    assert Path(command("--cmake-dir").strip(), "pterunConfigVersion.cmake").is_file()
    described = Path(command("--pkgconfig-dir").strip(), "pterun.pc").read_text()
    assert f"Version: {pterun.__version__}\n" in described


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "is required (see `pterun --help`)"),
        (["walk"], "invalid choice: 'walk'"),
        (["run"], "MODEL.pte"),
        (["inspect", "absent.pte"], "cannot read absent.pte: No such file"),
        (["inspect", "x.npy"], "x.npy is not a .pte file"),
        (["inspect", LINEAR, "--library", "absent.so"], "cannot load absent.so: No such file"),
        (["run", LINEAR], "hold 0 arrays, but forward(float32[2, 4]) -> (float32[2, 3])"),
        (["run", LINEAR, "absent.npy"], "cannot read absent.npy: No such file"),
        (["run", LINEAR, LINEAR], "it is not a .npy or .npz file"),
        (["run", LINEAR, "short.npy"], "cannot read short.npy"),
        (["run", LINEAR, "short.npz"], "cannot read short.npz"),
        (["run", LINEAR, "objects.npy"], "cannot read objects.npy"),
        (["run", LINEAR, "doubles.npy"], "input 0 has dtype float64, but must be float32"),
        (["run", LINEAR, "x.npy", "--method", "encode"], "there is no method 'encode'"),
        (["run", LINEAR, "x.npy", "-o", "x.npy"], "cannot write x.npy: the command reads it"),
        (["run", LINEAR, "x.npy", "-o", "."], "it is not a regular file"),
        (["run", LINEAR, "x.npy", "-o", "absent/out.npz"], "out.npz: No such file"),
        (["bench", LINEAR, "--threads", "0"], "the thread count is 0"),
        (["bench", LINEAR, "--seconds", "nan"], "invalid positive value: 'nan'"),
    ],
)
def test_a_mistake_is_one_line(command, arguments, message):
    np.save("x.npy", np.zeros((2, 4), np.float32))
    np.save("doubles.npy", np.zeros((2, 4)))
    np.save("objects.npy", np.array([None]))
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-3])
    Path("short.npz").write_bytes(b"PK\3\4")
    complaint = command(*arguments, status=2)
    assert message in complaint
    assert complaint.count("\n") == 1
