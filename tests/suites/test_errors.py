"""Bad files and bad inputs raise pterun.Error, with the cause and the values."""

import io
import random
import re
import struct

import numpy as np
import programs
import pytest

import pterun

LINEAR = programs.path("linear").read_bytes()
DAMAGED_DELEGATES = ["xnnpack_movement", "xnnpack_int4_blocks", "xnnpack_rare_windows"]
X = np.zeros((2, 4), np.float32)


def raises(kind, message):
    assert issubclass(kind, pterun.Error)
    return pytest.raises(kind, match=re.escape(message))


def test_errors_are_runtime_errors():
    assert issubclass(pterun.Error, RuntimeError)


def test_missing_file(tmp_path):
    missing = tmp_path / "absent é.pte"
    with raises(pterun.FileError, f"cannot read {missing}: No such file or directory"):
        pterun.load(missing)
    with raises(pterun.FileError, f"cannot read {tmp_path}: it is a folder"):
        pterun.load(tmp_path)
    with raises(pterun.FileError, "a path cannot hold a null byte"):
        pterun.load(f"{programs.path('linear')}\0.txt")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (LINEAR[:5], "is cut off: it has 5 bytes"),
        (LINEAR[:100], f"is cut off: it has 100 bytes, but needs {len(LINEAR)}"),
        (LINEAR[:-1], f"is cut off: it has {len(LINEAR) - 1} bytes, but needs {len(LINEAR)}"),
        (
            b"version https://git-lfs.example/spec/v1\n",
            "is not a .pte file: it is a Git LFS pointer",
        ),
        (b"\n<!DOCTYPE html><html>", "is not a .pte file: it is an HTML page"),
        (b"PK\3\4" + bytes(30), "is not a .pte file: it is a zip archive"),
        (b"\x08\x0a\x12\x07pytorch", "is not a .pte file: it is an ONNX model"),
        (bytes(64), "is not a .pte file: bytes 4 to 7 are not ET12"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_programs(contents, message, tmp_path):
    (file := tmp_path / "model.pte").write_bytes(contents)
    with raises(pterun.FormatError, f"{file} {message}"):
        pterun.load(file)
    with raises(pterun.FormatError, f"the program {message}"):
        pterun.load(contents)


@pytest.mark.parametrize("name", ["linear", "numbers"])
def test_a_file_cut_anywhere_is_refused(name):
    whole = programs.path(name).read_bytes()
    # A file without weights does not state its length, so losing its last zeros may go unseen.
    for length in range(1, len(whole.rstrip(b"\0"))):
        with raises(pterun.FormatError, "cut off"):
            pterun.load(whole[:length])


def test_a_newer_schema():
    with raises(pterun.UnsupportedError, "has schema ET13, but this pterun reads ET12"):
        pterun.load(LINEAR.replace(b"ET12", b"ET13", 1))


def test_things_that_are_not_files():
    with raises(pterun.InputError, "the program is of type int, but must be a path, bytes or a"):
        pterun.load(3)
    with raises(pterun.InputError, "the program is a file in text mode; open it with 'rb'"):
        pterun.load(io.StringIO())
    with raises(pterun.UnsupportedError, "precision is 'f8', but must be 'f32' or 'bf16'"):
        pterun.load(LINEAR, precision="f8")


def test_weights_that_are_missing_or_misplaced():
    pte = programs.path("external_weights")
    ptd = pte.with_suffix(".ptd")
    with raises(pterun.FileError, "is kept in a .ptd file, but none was given as the data"):
        pterun.load(pte).load_method("forward")
    with raises(pterun.FormatError, "it is a .ptd file of weights; pass it as the data"):
        pterun.load(ptd)
    with raises(pterun.FormatError, "is not a .ptd file: it is a .pte program"):
        pterun.load(pte, data=pte)
    with raises(pterun.FormatError, "the data is cut off"):
        pterun.load(pte, data=ptd.read_bytes()[:-20])
    with raises(pterun.FileError, "but the data given does not have it"):
        pterun.load(pte, data=ptd.read_bytes().replace(b"weight", b"wright")).load_method("forward")


def test_one_error_lists_all_that_is_missing():
    program = programs.load("plugins")
    message = "forward: needs the operators [fixtures::halve.out] and the backends [AffineBackend]"
    with raises(pterun.UnsupportedError, message):
        program.load_method("forward")


def test_a_view_that_the_exporter_lost_is_not_read_as_zeros():
    with raises(pterun.FormatError, "export with ExecutorchBackendConfig(remove_view_copy=False)"):
        programs.load("lost_view").load_method("forward")


def test_a_missing_method():
    with raises(pterun.InputError, "there is no method 'encode'; the program has ['forward']"):
        programs.load("numbers").load_method("encode")


IDS = np.zeros((2, 5), np.int64)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("linear", (), "takes 1 input, but got 0"),
        ("linear", (X, X), "takes 1 input, but got 2"),
        ("linear", (X.T,), "input 0 has shape [4, 2], but must have shape [2, 4]"),
        ("linear", (X[0],), "input 0 has shape [4], but must have shape [2, 4]"),
        ("linear", (np.zeros((1,) * 17),), "input 0 has 17 axes, but must have 2"),
        ("linear", (X.astype("f8"),), "input 0 has dtype float64, but must be float32"),
        ("linear", (X.astype("c16"),), "input 0 has dtype complex128, but must be float32"),
        ("linear", (X.astype(object),), "input 0 has dtype object, but must be float32"),
        ("linear", (X.tolist(),), "input 0 is of type list, but must be an array or a tensor"),
        ("linear", (None,), "input 0 is of type NoneType, but must be an array or a tensor"),
        (
            "encoder_dynamic",
            (IDS, IDS.repeat(9, 1)),
            "input 1 has shape [2, 45], but axis 1 is bounded at 40",
        ),
        ("encoder_dynamic", (IDS[0], IDS), "input 0 has shape [5], but must have 2 axes"),
        (
            "numbers",
            (X[0, :3], 3, 0.5, True),
            "input 1 is 3, but the program was exported with it fixed at 2",
        ),
        ("numbers", (X[0, :3], 2.0, 0.5, True), "input 1 is a float, but must be an int"),
        (
            "numbers",
            (X[0, :3], 2**64, 0.5, True),
            "input 1 is of type int, but must be an int that fits",
        ),
    ],
)
def test_wrong_inputs_leave_the_program_usable(name, inputs, message):
    program = programs.load(name)
    with raises(pterun.InputError, f"forward: {message}"):
        program(*inputs)
    programs.assert_program_matches(name, program)


@pytest.mark.parametrize("index", [50, -1, 2**62])
def test_an_index_out_of_range_names_the_operator(index):
    program = programs.load("encoder_dynamic")
    with raises(
        pterun.ExecutionError, f"index {index} is out of range for axis 0 of shape [50, 24]"
    ) as error:
        program(IDS + index, IDS)
    assert str(error.value).startswith("forward: aten::embedding.out (instruction ")
    programs.assert_program_matches("encoder_dynamic", program)


def test_inputs_that_disagree_with_each_other():
    with raises(pterun.ExecutionError, "shape [2, 1, 1, 3] does not broadcast to [2, 1, 1, 5]"):
        programs.load("encoder_dynamic")(IDS, IDS[:, :3])


def test_a_delegate_needs_its_weights():
    program = pterun.load(programs.path("xnnpack_external_weights"))
    with raises(pterun.FileError, "is kept in a .ptd file, but none was given as the data"):
        program.load_method("forward")


@pytest.mark.parametrize(
    ("offset", "patch", "kind", "message"),
    [
        (10, struct.pack("<I", 2**32 - 1), pterun.FormatError, "bytes from 4294967295, but there"),
        (14, struct.pack("<I", 40), pterun.FormatError, "40 bytes of its graph fail verification"),
        (22, struct.pack("<Q", 2**64 - 1), pterun.FormatError, "its constant data takes"),
        (22, struct.pack("<Q", 8), pterun.FormatError, "a constant takes 288 bytes from 0"),
    ],
)
def test_a_delegate_with_a_bad_header(offset, patch, kind, message):
    damaged = bytearray(programs.path("xnnpack_rare_windows").read_bytes())
    start = damaged.index(b"XH00") - 4 + offset
    damaged[start : start + len(patch)] = patch
    with raises(kind, message) as error:
        pterun.load(damaged).load_method("forward")
    assert str(error.value).startswith("forward: instruction 0: XnnpackBackend: ")


def test_a_small_file_that_asks_for_terabytes():
    shape, huge = struct.pack("<3i", 2, 2, 4), struct.pack("<3i", 2, 2**30, 2**30)
    assert shape in LINEAR
    with raises(pterun.LimitError, "is past the limit of 1 TiB, which cannot be raised"):
        pterun.load(LINEAR.replace(shape, huge)).load_method("forward")


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        (2**7, "; raise it with .* but the machine or the process's cgroup allows only"),
        (2**9, "; it cannot be raised past 1099511627776$"),
    ],
)
def test_a_limit_error_says_when_raising_the_limit_will_not_do(rows, advice):
    """A buffer of half a TiB, and one of two."""
    file = programs.path("release_0_3_0").read_bytes()
    file = file.replace(struct.pack("<4i", 3, 1, 4, 5), struct.pack("<4i", 3, 1, rows, 2**30))
    with pytest.raises(pterun.LimitError, match=advice):
        pterun.load(file).load_method("forward")


@pytest.mark.parametrize(
    ("name", "limit", "value", "message"),
    [
        ("resnet", "memory", 30_000, "bytes, past the memory limit of 30000"),
        (
            "loop",
            "loop_turns",
            2,
            "its loops need at least 3 turns, past the loop_turns limit of 2",
        ),
        ("loop", "values", 5, "values, past the values limit of 5"),
    ],
)
def test_limits_can_be_changed(name, limit, value, message, restore_limits):
    program, default = programs.load(name), pterun.get_limits()[limit]
    pterun.set_limits(**{limit: value})
    with raises(pterun.LimitError, message) as error:
        programs.assert_program_matches(name, program)
    assert str(error.value).endswith(
        f"; raise it with pterun.set_limits({limit}=N) in Python, "
        f"pterun_set_limit(PTERUN_LIMIT_{limit.upper()}, N) in C "
        f"or --limit {limit}=N on the command line"
    )
    pterun.set_limits(**{limit: default})
    programs.assert_program_matches(name, program)


@pytest.mark.parametrize(
    "limits", [{"rank": 3}, {"memory": 0}, {"values": 9, "memory": 2**41}, {"values": 1.5}]
)
def test_a_bad_limit_changes_nothing(limits):
    before = pterun.get_limits()
    with raises(pterun.InputError, "limit"):
        pterun.set_limits(**limits)
    assert pterun.get_limits() == before


@pytest.mark.parametrize(
    "name", ["linear", "branch", "loop", "symbolic", "state", "indexing", *DAMAGED_DELEGATES]
)
def test_a_damaged_file_runs_or_raises(name):
    whole = programs.path(name).read_bytes()
    inputs, _ = programs.calls(name)[0]
    generator = random.Random(name)
    refused = 0
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole)) & ~3] = generator.randrange(24)
        try:
            pterun.load(damaged)(*inputs)
        except pterun.Error:
            refused += 1
    assert 0 < refused < 300
