"""The pterun command."""

import json
import re
from pathlib import Path

import numpy as np
import programs
import pytest
import signatures
from signatures import A, B, X

import pterun
from pterun import cli

LINEAR = programs.path("linear")
CALLS, MORE = signatures.path("calls_1_6_0"), signatures.path("more")


@pytest.fixture
def command(capsys, tmp_path, monkeypatch, restore_threads, restore_limits):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert cli.main(list(map(str, arguments))) == status
        out, err = capsys.readouterr()
        return err if status == 2 else out

    return run


def test_inspect(command):
    printed = command("inspect", programs.path("encoder_dynamic"))
    assert "method forward\n  input 0: int64<=[4, 40]\n" in printed
    assert "  output 0: float32<=[4, 40, 24]\n" in printed
    assert re.search(r" 2  aten::embedding\.out\n", printed)
    assert "cannot run" not in printed


def test_inspect_says_what_is_missing(command):
    printed = command("inspect", programs.path("plugins"), status=1)
    assert "1  fixtures::halve.out  (missing)\n" in printed
    assert "  delegates:\n        1  AffineBackend  (missing)\n  cannot run: needs" in printed
    (method,) = json.loads(command("inspect", programs.path("plugins"), "--json", status=1))[
        "methods"
    ]
    assert method["inputs"] == [
        {"kind": "tensor", "dtype": "float32", "shape": [2, 3], "shape_is_upper_bound": False}
    ]
    assert (method["missing_operators"], method["missing_backends"], method["delegates"]) == (
        ["fixtures::halve.out"], ["AffineBackend"], {"AffineBackend": 1},
    )  # fmt: skip


def test_inspect_counts_outside_weights(command):
    pte = programs.path("external_weights")
    alone = json.loads(command("inspect", pte, "--json", status=1))
    assert alone["weight_bytes"] == 0
    assert "is kept in a .ptd file" in alone["methods"][0]["error"]
    whole = json.loads(command("inspect", pte, "--json", "--data", pte.with_suffix(".ptd")))
    assert whole["weight_bytes"] == 4 * (4 * 2 * 3 * 3 + 4 + 3 * 16 + 3)
    assert whole["methods"][0]["error"] is None


def test_inspect_prints_no_control_codes(command):
    Path("odd.pte").write_bytes(LINEAR.read_bytes().replace(b"causal", b"\x1b[2J\nx"))
    assert "method \\x1b[2J\\nx\n" in command("inspect", "odd.pte")


def reports(command, path):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    methods = json.loads(command("inspect", path, "--json"), parse_constant=refuse)["methods"]
    return {method["name"]: method for method in methods}


def test_inspect_shows_names(command):
    assert (
        "method forward\n"
        "  input 0 (attention_mask): float32[2]\n"
        "  input 1 (input_ids): float32[2]\n"
        "  output 0 (last_hidden_state): float32[2]\n"
    ) in command("inspect", MORE)
    report = reports(command, CALLS)["forward"]
    assert [entry.get("name") for entry in report["inputs"]] == [None, "b", "a"]
    assert report["needs_names"]


def test_inspect_shows_constant_methods(command):
    printed = command("inspect", LINEAR)
    for value in ("int = 4", "float = 0.5", "bool = True", "str = 'tiny'", "int64[3] = [0, 1, 2]"):
        assert f"  output 0: {value}\n" in printed
    values = {name: r["outputs"][0].get("value") for name, r in reports(command, LINEAR).items()}
    assert values == {
        "causal": True, "forward": None, "name": "tiny", "rate": 0.5, "size": 4, "table": [0, 1, 2],
    }  # fmt: skip

    assert "int8[5000] = [0, 0, 0, ..., 0, 0, 0]\n" in command("inspect", MORE)
    more = reports(command, MORE)
    assert [output["value"] for output in more["odd"]["outputs"]] == ["inf", [0.5, "nan"]]
    assert "value" not in more["long"]["outputs"][0]


def test_inspect_says_which_buffers_have_no_first_contents(command):
    assert (
        "  buffer 0 (kept): float32[2], starts as the file says\n"
        "  buffer 1 (lost): float32[1, 2], starts as zeros: the file gives no first contents\n"
    ) in command("inspect", MORE)
    buffers = reports(command, MORE)["counter"]["buffers"]
    assert [(b["name"], b["has_first_contents"]) for b in buffers] == [
        ("kept", True), ("lost", False),
    ]  # fmt: skip
    unnamed = command("inspect", programs.path("release_0_3_0"))
    assert "  buffer 0: float32[1, 4, 5], starts as zeros" in unnamed


def test_a_limit_can_be_changed(command):
    loop = programs.path("loop")
    assert "or --limit values=N on the" in command("inspect", loop, "--limit", "values=5", status=1)
    assert "cannot run" not in command("inspect", loop, "--limit", "values=5000")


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


@pytest.fixture
def keyword_files(command):
    for name, array in {"x": X, "a": A, "b": B, "first": A, "second": B}.items():
        np.save(f"{name}.npy", array)
    np.savez("ab.npz", a=A, b=B)
    np.savez("bxa.npz", b=B, x=X, a=A)
    np.savez("numbered.npz", in2=A, in1=B, in0=X, out0=X)
    np.savez("mixed.npz", X, a=A, b=B)
    np.savez("in_order.npz", X, A, B)
    np.savez("misspelt.npz", x=X, a=A, bb=B)
    np.savez("more.npz", x=X, a=A, b=B, c=B)


@pytest.mark.parametrize(
    "files",
    [
        "x.npy ab.npz",
        "bxa.npz",
        "numbered.npz",
        "mixed.npz",
        "x.npy a.npy b.npy",
        "a=first.npy x.npy b=second.npy",
    ],
)
def test_run_and_bench_match_arrays_by_name(command, keyword_files, files):
    command("run", CALLS, *files.split(), "-o", "out.npz")
    programs.assert_matches(*saved_outputs(), X * A - B)
    assert "over 1 calls" in command("bench", CALLS, "--calls", 1, *files.split())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("x.npy first.npy second.npy", "arrays in order could be swapped here; name them"),
        ("in_order.npz", "arrays in order could be swapped here"),
        ("misspelt.npz", "no input is called 'bb'"),
        ("more.npz", "no input is called 'x' or 'c'"),
        ("x.npy c=a.npy", "no input is called 'c'"),
        ("ab.npz", "the input files lack input 0"),
        ("bxa.npz a.npy", "the input files give input 2 (a) twice"),
        ("a=ab.npz", "ab.npz is an .npz, so its keys name its arrays"),
    ],
)
@pytest.mark.parametrize("action", ["run", "bench"])
def test_arrays_that_do_not_match_the_names(command, keyword_files, action, files, message):
    complaint = command(action, CALLS, *files.split(), status=2)
    assert message in complaint
    assert "forward(float32[2], b: float32[2], a: float32[2])" in complaint


def test_run_needs_no_array_for_none(command, keyword_files):
    assert command("run", MORE, "bxa.npz", "--method", "optional").endswith(f"{X * A - B}\n")


def test_run_matches_the_keys_of_a_dict_and_names_the_outputs(command):
    np.savez("in.npz", ids=A, mask=B)
    assert command("run", CALLS, "in.npz", "--method", "entries").endswith(f"{A - B}\n")
    np.savez("in.npz", input_ids=A, attention_mask=B)
    assert command("run", MORE, "in.npz").startswith("out0 (last_hidden_state): float32[2]\n")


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
        (["run", LINEAR, "--limit", "memory"], "'memory' is not NAME=N"),
        (["run", LINEAR, "--limit", "rank=3"], "there is no limit 'rank'"),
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
