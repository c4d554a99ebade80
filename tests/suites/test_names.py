"""Inputs by name, and nested inputs and outputs."""

import collections
import dataclasses
import json
import re
import struct

import numpy as np
import pytest
import signatures
from signatures import A, B, X

import pterun


@pytest.fixture(scope="module", params=signatures.RELEASES)
def calls(request):
    return pterun.load(signatures.path(f"calls_{request.param}"))


@pytest.fixture
def more():
    return pterun.load(signatures.path("more"))


def refuses(message):
    return pytest.raises(pterun.InputError, match=re.escape(message))


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, (list, tuple)):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", ["forward", "strict", "not_strict"])
def test_keywords_in_any_order(calls, name):
    method = calls.load_method(name)
    assert_same(method(X, a=A, b=B), [X * A - B])
    assert_same(method(X, b=B, a=A), [X * A - B])


def test_a_program_passes_keywords_on(calls):
    assert_same(calls(X, a=A, b=B), [X * A - B])
    assert_same(calls.structured(X, a=A, b=B), X * A - B)


def test_a_positional_call_cannot_swap_keywords(calls):
    with refuses(
        "forward: the inputs [b, a] could be swapped if given by position; "
        "call it as forward(float32[2], b=float32[2], a=float32[2])"
    ):
        calls(X, A, B)
    with refuses("the inputs [0.mask, 0.ids] could be swapped"):
        calls.load_method("entries")(A, B)


def test_inputs_that_cannot_be_swapped_may_go_by_position(calls):
    method, rows = calls.load_method("unlike"), np.stack([X, A, B])
    assert_same(method(X, rows), [rows - X])
    assert_same(method(rows=rows, row=X), [rows - X])
    with refuses("unlike: input 0 (row) has shape [3, 2], but must have shape [2]"):
        method(rows, X)


@pytest.mark.parametrize(("name", "inputs"), [("bounded", (X[:1], X[:1])), ("scaled", (X, 1.5, 2))])
def test_bounded_shapes_and_numbers_can_be_swapped_too(more, name, inputs):
    with refuses("could be swapped"):
        more.load_method(name)(*inputs)


def test_execute_takes_the_files_order(calls):
    method = calls.load_method("forward")
    assert_same(method.execute([X, B, A]), [X * A - B])
    assert_same(method.metadata.flatten(X, a=A, b=B), [X, B, A])


def test_nested_inputs_and_outputs(calls):
    method = calls.load_method("nested")
    arguments, options = ((X, [A]), {1: B, "k": A}), {'é "𝄞"': X}
    assert_same(method(*arguments, options=options), [X + 2 * A, A - B, X * 2])
    assert_same(
        method.structured(*arguments, options=options),
        {"sum": X + 2 * A, 3: [A - B, X * 2], "no": ()},
    )
    assert method.metadata.input_names == (None, None, "1.k", "1.1", 'options.é "𝄞"')
    assert method.metadata.output_names == ("sum", "3.0", "3.1")


def test_named_tuples_and_dataclasses(calls):
    pair = collections.namedtuple("Pair", "first second")(X, A)
    batch = dataclasses.make_dataclass("Batch", ["mask", "unused", "ids"])
    method = calls.load_method("classes")
    for given in (batch(ids=A, unused=None, mask=B), {"mask": B, "ids": A}):
        assert_same(method.structured(pair, given), (X - A, {"ids": A + 1, "mask": B + 2}))
    with refuses("was not exported with [1.unused]"):
        method(pair, batch(ids=A, unused=X, mask=B))


def test_a_constant_method_has_its_structure(calls):
    assert calls.load_method("config").structured() == {"size": 4, "words": ["a", "b"]}


def test_a_hugging_face_output_is_a_dict(more):
    assert_same(
        more.structured(input_ids=A, attention_mask=B),
        {"last_hidden_state": A * B + 1, "hidden_states": (A * B + 2, A + 3)},
    )
    assert repr(more.metadata("forward")).startswith(
        "forward(attention_mask: float32[2], input_ids: float32[2]) -> (last_hidden_state: float32"
    )


def test_only_none_may_be_left_out(more):
    method = more.load_method("optional")
    assert_same(method(X, a=A, b=B), [X * A - B])
    assert_same(method(X, a=A, b=B, bias=None), [X * A - B])
    with refuses("optional: input 1 (bias) is a tensor, but must be None"):
        method(X, a=A, b=B, bias=X)
    with refuses("scaled: the call lacks [shift]"):
        more.load_method("scaled")(X, scale=2)


def test_a_changed_input_is_no_part_of_the_result(more):
    method = more.load_method("changing")
    assert method.metadata.output_names == (None, "twice", "nothing")
    assert_same(method(X, total=A), [X + A, (X + A) * 2, None])
    assert_same(method.structured(X, total=A), {"twice": (X + A) * 2, "nothing": None})


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "message"),
    [
        ("forward", (X,), {"a": A}, "the call lacks [b]; it takes [b, a]"),
        ("forward", (X,), {"a": A, "self": B}, "was not exported with [self]; it takes [b, a]"),
        ("forward", (X, B), {"a": A}, "takes 1 positional input, but got 2; call it as forward("),
        ("forward", (X,), {"a": A[:1], "b": B}, "input 2 (a) has shape [1], but must have shape"),
        ("forward", (X,), {"a": A, "b": [1, 2]}, "input 1 (b) is of type list, but must be an"),
        ("entries", (), {"ids": A}, "takes no keyword inputs, but got [ids]"),
        ("entries", ([A, B],), {}, "argument 0 is of type list, but must be a dict with the keys"),
        ("entries", ({"ids": A},), {}, "the call lacks [0.mask]"),
        ("classes", ([X], {}), {}, "argument 0 has 1 items, but must be a list or a tuple of 2"),
        ("classes", (X, {}), {}, "argument 0 is of type ndarray, but must be a list or a tuple"),
    ],
)
def test_mistakes_show_the_names(calls, name, args, kwargs, message):
    with refuses(f"{name}: {message}"):
        calls.load_method(name)(*args, **kwargs)


def test_a_wrong_count_shows_the_names(calls):
    with refuses("forward: takes 3 inputs, but got 1; its named inputs are [b, a]"):
        calls.load_method("forward").execute([X])


def test_buffers_say_whether_the_file_gives_their_first_contents(more):
    method = more.load_method("counter")
    assert [(name, repr(tensor), given) for name, tensor, given in method.buffers] == [
        ("kept", "float32[2]", True),
        ("lost", "float32[1, 2]", False),
    ]
    assert_same(method(X), [(1 + 2 * X)[None]])


LEAF = {"type": None, "context": None, "children_spec": []}


def node(kind, context, *children):
    return {"type": kind, "context": json.dumps(context), "children_spec": list(children)}


def input_spec(first=LEAF, keys=("b", "a"), protocol=1):
    args, kwargs = node("builtins.tuple", None, first), node("builtins.dict", keys, LEAF, LEAF)
    return json.dumps([protocol, node("builtins.tuple", None, args, kwargs)])


def with_input_spec(text):
    """The file with `text` at its end, in the place of the spec that its first methods have."""
    file = bytearray(signatures.path(f"calls_{signatures.RELEASES[-1]}").read_bytes())
    file += bytes(-len(file) % 4)
    old = input_spec().encode()
    strings = {match.start() - 4 for match in re.finditer(re.escape(old), file)}
    users = [
        at
        for at, (offset,) in zip(
            range(0, len(file), 4), struct.iter_unpack("<I", file), strict=True
        )
        if offset and at + offset in strings
    ]
    assert users
    for at in users:
        struct.pack_into("<I", file, at, len(file) - at)
    file += struct.pack("<I", len(text)) + text.encode() + b"\0"
    struct.pack_into("<Q", file, 16, len(file))  # Where the header says that the flatbuffer ends.
    return pterun.load(file)


def nested(depth):
    return node("builtins.list", None, nested(depth - 1)) if depth else LEAF


def test_a_spec_is_read_as_json():
    text = input_spec(nested(40), keys=["\t/\\", "a"]).replace(": ", "\n:\t").replace("/", "\\\\/")
    assert with_input_spec(text).metadata("forward").input_names == (None, "\t/\\", "a")


@pytest.mark.parametrize(
    "make",
    [
        lambda: "",
        lambda: input_spec()[:-1],
        lambda: input_spec() + "]",
        lambda: input_spec(protocol=2),
        lambda: input_spec(keys=["a", "a"]),
        lambda: input_spec(keys=["a"]),
        lambda: input_spec(keys=["a\0b", "a"]),
        lambda: input_spec(node("builtins.list", None)),
        lambda: input_spec(node("builtins.list", None, LEAF, LEAF)),
        lambda: input_spec(nested(100)),
        lambda: "[" * 1_000_000,
        lambda: input_spec(keys=["b" * 2**20, "a"]),
        lambda: input_spec(
            node("builtins.dict", ["k" * 500_000], node("x", 0, LEAF, *[node("x", 0)] * 5000))
        ),
    ],
)
def test_a_method_runs_without_a_spec_that_cannot_be_used(make):
    program = with_input_spec(make())
    assert program.metadata("forward").input_names == (None, None, None)
    assert_same(program(X, B, A), [X * A - B])
    with refuses("forward: takes no keyword inputs, but got [a, b]"):
        program(X, a=A, b=B)
