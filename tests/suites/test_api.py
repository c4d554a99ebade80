"""Loading, calling, and who owns what."""

import gc
import importlib.metadata
import io
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest

import pterun

LINEAR = programs.path("linear")


@pytest.mark.parametrize(
    "source",
    [
        str,
        lambda path: path.read_bytes(),
        lambda path: bytearray(path.read_bytes()),
        lambda path: memoryview(b"?" + path.read_bytes())[1:],
        lambda path: io.BytesIO(path.read_bytes()),
    ],
)
def test_sources(source):
    pte = programs.path("external_weights")
    program = pterun.load(source(pte), data=source(pte.with_suffix(".ptd")))
    gc.collect()
    programs.assert_program_matches("external_weights", program)


def test_a_path_with_spaces_and_accents(tmp_path):
    copy = shutil.copyfile(LINEAR, tmp_path / "mon modèle 模型.pte")
    programs.assert_program_matches("linear", pterun.load(copy))


def test_code_written_for_executorch():
    runtime = pterun.Runtime.get()
    assert runtime is pterun.Runtime.get()
    assert "aten::add.out" in runtime.operator_registry.operator_names
    assert runtime.backend_registry.registered_backend_names == ["XnnpackBackend"]
    assert runtime.backend_registry.is_available("XnnpackBackend")
    assert not runtime.backend_registry.is_available("CoreMLBackend")

    program = runtime.load_program(LINEAR, verification=pterun.Verification.Minimal)
    assert program.method_names == {"forward", "size", "rate", "causal", "name", "table"}
    method = program.load_method("forward")
    assert method is program.load_method("forward")
    [(inputs, [expected])] = programs.calls("linear")
    for given in (inputs, tuple(inputs), inputs[0]):
        programs.assert_matches(*method.execute(given), expected)


def test_metadata():
    program = programs.load("encoder_dynamic")
    metadata = program.metadata("forward")
    assert (metadata.name(), metadata.num_inputs(), metadata.num_outputs()) == ("forward", 2, 1)
    ids = metadata.input_tensor_meta(0)
    assert (ids.sizes(), ids.dtype(), ids.nbytes(), ids.is_dynamic()) == ((4, 40), 4, 1280, True)
    assert repr(metadata) == "forward(int64<=[4, 40], int64<=[4, 40]) -> (float32<=[4, 40, 24])"
    assert program.load_method("forward").metadata is metadata
    with pytest.raises(pterun.InputError, match="there is no output 1; it has 1"):
        metadata.output_tensor_meta(1)
    with pytest.raises(pterun.InputError, match="input 1 is of type int, not a tensor"):
        programs.load("numbers").metadata("forward").input_tensor_meta(1)


def test_constant_methods():
    program = programs.load("linear")
    for name, expected in {"size": 4, "rate": 0.5, "causal": True, "name": "tiny"}.items():
        programs.assert_matches(*program.load_method(name)(), expected)
    table = program.load_method("table")
    table()[0][:] = 9
    assert table()[0].tolist() == [0, 1, 2]


def test_version():
    assert pterun.__version__ == importlib.metadata.version("pterun")


def misaligned(array):
    return np.frombuffer(b"?" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field_of_a_record(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("tag", "u1")])
    records["value"] = array
    return records["value"]


@pytest.mark.parametrize("name", ["resnet", "channels_last"])
@pytest.mark.parametrize(
    "rearrange",
    [
        np.ascontiguousarray,
        np.asfortranarray,
        lambda x: np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2),
        lambda x: x[::-1, :, ::-1].copy()[::-1, :, ::-1],
        lambda x: np.repeat(x, 2, axis=3)[..., ::2],
        lambda x: x.astype(">f4"),
        misaligned,
        field_of_a_record,
    ],
)
def test_any_layout_gives_the_same_answer(name, rearrange):
    [([x], [expected])] = programs.calls(name)
    programs.assert_matches(*programs.load(name)(rearrange(x)), expected)


def test_a_broadcast_input():
    program, row = programs.load("linear"), np.arange(4, dtype=np.float32)
    programs.assert_matches(*program(np.broadcast_to(row, (2, 4))), *program(np.stack([row, row])))


def test_numpy_scalars_stand_for_numbers_and_for_tensors():
    [([x, *_], [expected])] = programs.calls("numbers")
    outputs = programs.load("numbers")(x, np.int32(2), np.float32(0.5), np.True_)
    programs.assert_matches(*outputs, expected)
    (x, count), expected = programs.calls("symbolic")[0]
    programs.assert_matches(programs.load("symbolic")(x, count[()])[3], expected[3])


def test_a_program_that_changes_its_input_leaves_the_callers_array_alone():
    [([x, y], _)] = programs.calls("mutated_input")
    before = x.copy()
    changed = programs.load("mutated_input")(x, y)[0]
    np.testing.assert_array_equal(x, before)
    np.testing.assert_array_equal(changed, before + y)


@pytest.mark.parametrize("name", ["rearrange", "encoder_dynamic", "state", "loop"])
def test_outputs_are_the_callers(name):
    program = programs.load(name)
    inputs, expected = programs.calls(name)[0]
    outputs = program(*inputs)
    for index, output in enumerate(outputs):
        assert output.flags.writeable
        assert not any(np.may_share_memory(output, other) for other in inputs + outputs[:index])
    program(*(np.zeros_like(x) for x in inputs))
    del program
    gc.collect()
    for actual, wanted in zip(outputs, expected, strict=True):
        programs.assert_matches(actual, wanted)


def test_a_method_outlives_its_program_and_its_file(tmp_path):
    copy = shutil.copyfile(programs.path("encoder"), tmp_path / "model.pte")
    method = pterun.load(copy).load_method("forward")
    gc.collect()
    copy.write_bytes(b"")
    programs.assert_program_matches("encoder", method)


def test_each_load_has_its_own_state():
    for program in [programs.load("state") for _ in range(2)]:
        programs.assert_program_matches("state", program)


@pytest.mark.parametrize("name", ["state", "shared_state", "odd_buffers", "linear"])
def test_reset_gives_buffers_their_first_contents(name):
    program = programs.load(name)
    for reset in (program.reset, program.load_method("forward").reset, program.reset):
        reset()
        programs.assert_program_matches(name, program)


@pytest.mark.parametrize("file", ["shared_state", "unnamed_shared_state"])
def test_methods_share_the_buffers_that_were_exported_as_shared(file):
    program, ones = programs.load(file), np.ones(3, np.float32)
    names = ["read", "forward", "add_ten", "read", "forward"]
    assert [program.load_method(name)(ones)[0][0] for name in names] == [0, 1, 11, 11, 12]


def test_threads_share_a_program():
    program = programs.load("encoder_dynamic")
    calls = programs.calls("encoder_dynamic") * 20
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda call: program(*call[0]), calls))
    for [actual], (_, [expected]) in zip(results, calls, strict=True):
        programs.assert_matches(actual, expected)


def test_a_call_releases_the_gil():
    method, [(inputs, _)] = programs.load("resnet").load_method("forward"), programs.calls("resnet")
    gate, passed = threading.Lock(), []
    gate.acquire()
    before = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So the other thread runs only if this one lets go.
    try:
        threading.Thread(target=lambda: passed.append(gate.acquire())).start()
        gate.release()
        assert any(method(*inputs) and passed for _ in range(10_000))
    finally:
        sys.setswitchinterval(before)


@pytest.mark.parametrize("count", [0, -1, 257, 2**70, 1.5, "2", None])
def test_a_bad_thread_count_changes_nothing(count, restore_threads):
    pterun.set_num_threads(np.int64(3))
    with pytest.raises(pterun.InputError, match="must be an int from 1 to 256"):
        pterun.set_num_threads(count)
    assert pterun.get_num_threads() == 3
