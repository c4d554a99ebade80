"""A sound file from an ExecuTorch that pterun does not know is called too new or too old."""

import re
import struct

import flatbuffers
import program_generated as pte
import pytest
import torch
from writer import Writer, table

import pterun

X = torch.tensor([-1.0, 2.0])


def refused(age, detail):
    pattern = f"{re.escape(detail)}.*; the file is too {age}\\. .* ExecuTorch \\d"
    return pytest.raises(pterun.UnsupportedError, match=pattern)


def one_call(name="aten::abs.out", extra=()):
    writer = Writer()
    x, result = writer.tensor(X), writer.tensor(X)
    writer.call(name, [x, *(writer.value(value, None) for value in extra), result, result])
    writer.plan.inputs, writer.plan.outputs = [x], [result]
    return writer


def run(file, **options):
    return pterun.load(file, **options)(X)[0].tolist()


def with_header(flatbuffer, magic, fields):
    """Splices a header in after the identifier. `fields` takes the file's length."""
    (root,), size = struct.unpack_from("<I", flatbuffer), 48
    numbers = fields(len(flatbuffer) + size)
    header = struct.pack(f"<4sI{len(numbers)}Q", magic, 8 + 8 * len(numbers), *numbers)
    return (
        struct.pack("<I", root + size)
        + flatbuffer[4:8]
        + header.ljust(size, b"\0")
        + flatbuffer[8:]
    )


def pack(builder, fields):
    """A table from {number: value}, for schemas that no release has. Bytes are a scalar's."""

    def child(value):
        if isinstance(value, dict):
            return pack(builder, value)
        if isinstance(value, str):
            return builder.CreateString(value)
        items = [child(item) if isinstance(item, dict) else None for item in value]
        builder.StartVector(4, len(value), 4)
        for item, offset in reversed(list(zip(value, items, strict=True))):
            if offset is None:
                builder.PrependUint32(item)
            else:
                builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    offsets = {n: child(value) for n, value in fields.items() if not isinstance(value, int)}
    builder.StartObject(max(fields, default=0) + 1)
    for number, value in fields.items():
        if number in offsets:
            builder.PrependUOffsetTRelativeSlot(number, offsets[number], 0)
        else:
            # A narrower field reads the low bytes.
            builder.PrependUint32Slot(number, value, 0)
    return builder.EndObject()


def flatbuffer(identifier, fields):
    builder = flatbuffers.Builder()
    builder.Finish(pack(builder, fields), identifier)
    return bytes(builder.Output())


# ---- Programs ----


@pytest.mark.parametrize(("identifier", "age"), [("ET11", "old"), ("ET13", "new")])
def test_another_schema(identifier, age):
    with refused(age, f"has schema {identifier}, but this pterun reads ET12"):
        run(one_call().finish().replace(b"ET12", identifier.encode()))


def test_a_newer_header():
    file = one_call().finish()
    assert run(with_header(file, b"eh00", lambda size: [size, 0, 0, 7])) == [1, 2]
    with refused("new", "has header eh01, but this pterun reads eh00"):
        run(with_header(file, b"eh01", lambda size: [size, 0]))


def test_a_newer_version_whose_layout_fails_verification():
    with pytest.raises(pterun.FormatError, match="damaged"):
        run(flatbuffer(b"ET12", {1: 2**30}))
    with refused("new", "has schema version 1,"):
        run(flatbuffer(b"ET12", {0: 1, 1: 2**30}))


def test_an_unknown_instruction():
    writer = one_call()
    writer.plan.chains[0].instructions[0].instrArgsType = 6
    with refused("new", "unknown kind, 6, at root.execution_plan[0].chains[0].instructions[0]"):
        run(writer.finish())


def test_an_unknown_kind_of_value():
    writer = one_call()
    writer.plan.values[1].valType = 12
    with refused("new", "unknown kind, 12, at root.execution_plan[0].values[1].val"):
        run(writer.finish())


@pytest.mark.parametrize(
    ("field", "value", "path"),
    [
        ("scalarType", 30, "scalar_type"),
        ("shapeDynamism", 3, "shape_dynamism"),
        ("extraTensorInfo", table("ExtraTensorInfo", location=2), "extra_tensor_info.location"),
    ],
)
def test_an_unknown_choice(field, value, path):
    writer = one_call()
    setattr(writer.plan.values[0].val, field, value)
    with refused("new", f"at root.execution_plan[0].values[0].val.{path}"):
        run(writer.finish())


def add_field(monkeypatch, kind, value):
    def end(builder):
        builder.PrependInt32Slot(19, value, 0)
        return builder.EndObject()

    monkeypatch.setattr(pte, f"{kind}Start", lambda builder: builder.StartObject(20))
    monkeypatch.setattr(pte, f"{kind}End", end)


@pytest.mark.parametrize("kind", ["Tensor", "AllocationDetails", "KernelCall", "Operator"])
def test_a_new_field_is_refused_only_where_it_is_used(kind, monkeypatch):
    add_field(monkeypatch, kind, 0)
    assert run(one_call().finish()) == [1, 2]
    add_field(monkeypatch, kind, 7)
    with refused("new", "has an unknown field, number 19, at root.execution_plan[0]."):
        run(one_call().finish())


@pytest.mark.parametrize("kind", ["Program", "ExecutionPlan", "Chain"])
def test_a_table_that_only_holds_others_may_gain_a_field(kind, monkeypatch):
    add_field(monkeypatch, kind, 7)
    assert run(one_call().finish()) == [1, 2]


@pytest.mark.parametrize(
    ("name", "extra", "age", "counts"),
    [
        ("aten::abs.out", [True], "new", (2, 1)),
        ("aten::elu.out", [1, 1, 1, 2], "new", (5, 4)),
        ("aten::elu.out", [1, 1], "old", (3, 4)),
        ("aten::elu.out", [], "old", (1, 4)),
    ],
)
def test_another_count_of_arguments(name, extra, age, counts):
    message = f"calls {name} with {counts[0]} arguments, but the kernel here takes {counts[1]}"
    with refused(age, message):
        run(one_call(name, extra).finish())


def test_one_argument_more_before_several_results():
    writer = Writer()
    x, results = writer.tensor(X), [writer.tensor(X), writer.tensor(X.long())]
    numbers = [writer.value(number, None) for number in (0, True)]
    writer.call(
        "aten::cummin.out", [x, *numbers, *results, writer.add("TensorList", items=results)]
    )
    writer.plan.inputs, writer.plan.outputs = [x], results
    with refused("new", "with 3 arguments, but the kernel here takes 2"):
        run(writer.finish())


def test_an_unknown_operator_of_atens():
    with pytest.raises(pterun.UnsupportedError, match=r"aten::absent\.out.* may be too new"):
        run(one_call("aten::absent.out").finish())


# ---- Data files ----


def data_file(fields, identifier=b"FT01", magic=b"FH01"):
    return with_header(flatbuffer(identifier, fields), magic, lambda size: [48, size - 48, size, 0])


ENTRY = {0: "weight"}


@pytest.mark.parametrize(
    ("data", "age", "detail"),
    [
        (data_file({}, identifier=b"FT00"), "old", "has schema FT00"),
        (data_file({}, identifier=b"FT02"), "new", "has schema FT02"),
        (data_file({}, magic=b"FH02"), "new", "has header FH02"),
        (data_file({0: 1}), "new", "has schema version 1"),
        (
            data_file({1: [{}], 2: [ENTRY | {3: 1}]}),
            "new",
            "field, number 3, at root.named_data[0]",
        ),
        (
            data_file({1: 16, 2: [{0: "weight", 1: 6, 2: [2]}], 3: [{}], 4: []}),
            "old",
            "has the .ptd layout of ExecuTorch 0.6",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_of_another_age(data, age, detail):
    assert run(one_call().finish(), data=data_file({1: [{}], 2: [ENTRY]})) == [1, 2]
    with refused(age, detail):
        run(one_call().finish(), data=data)


# ---- XNNPACK delegates ----

ABS, COPY = 30, 46


def graph(identifier=b"XN01", kind=ABS, fields=None, node=None, value=None, root=None):
    """One node from the input to the output. The dicts add to the fields of those tables."""
    values = [
        {0: 1, 1: {0: 1, 1: 1, 2: [2], 4: index, 5: 1 + index, 6: index} | (value or {})}
        for index in (0, 1)
    ]
    nodes = [{0: kind, 1: {0: 0, 1: 1} | (fields or {})} | (node or {})]
    return flatbuffer(identifier, {0: "0", 1: nodes, 2: values} | (root or {}))


def delegated(blob, backend="XnnpackBackend"):
    writer = Writer()
    x, result = writer.tensor(X), writer.tensor(X)
    place = table("BackendDelegateDataReference")
    writer.plan.delegates = [table("BackendDelegate", id=backend, processed=place)]
    writer.instruction("DelegateCall", args=[x, result])
    writer.plan.inputs, writer.plan.outputs = [x], [result]
    data = torch.tensor(list(blob), dtype=torch.uint8).numpy()
    return writer.finish(backendDelegateData=[table("BackendDelegateInlineData", data=data)])


def test_a_file_that_was_compiled_for_cuda_is_refused_with_the_way_to_export():
    with pytest.raises(pterun.UnsupportedError, match=r'native code.*no partitioner.*"cuda"'):
        run(delegated(b"", backend="CudaBackend"))


@pytest.mark.parametrize("changes", [{}, {"fields": {2: 0x10}}, {"root": {12: 1}}])
def test_a_delegate_with_nothing_new_that_matters(changes):
    assert run(delegated(graph(**changes))) == [1, 2]


@pytest.mark.parametrize(
    ("changes", "detail"),
    [
        ({"identifier": b"XN02"}, "has schema XN02, but this pterun reads XN01"),
        ({"identifier": b"XH01"}, "has header XH01, but this pterun reads XH00"),
        ({"root": {0: "1"}}, "has graph version 1"),
        ({"kind": 200}, "unknown kind, 200, at root.xnodes[0].xnode_union"),
        ({"fields": {3: 1}}, "unknown field, number 3, at root.xnodes[0].xnode_union"),
        ({"fields": {2: 0x400}}, "XNNAbs (node 0): it has the unknown flag 1024"),
        ({"value": {0: 15}}, "unknown value, 15, at root.xvalues[0].xvalue_union.datatype"),
        ({"value": {8: 1}}, "unknown field, number 8, at root.xvalues[0].xvalue_union"),
        ({"value": {5: 0x41}}, "value 0 has the unknown flag 64"),
        ({"root": {2: [{0: 3, 1: {}}]}}, "unknown kind, 3, at root.xvalues[0].xvalue_union"),
    ],
)
def test_a_newer_delegate(changes, detail):
    with refused("new", detail):
        run(delegated(graph(**changes)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fields": {2: 4}}, "the flag 4 is not supported"),
        ({"value": {5: 5}}, "the flag 4 of value 0 is not supported"),
        ({"value": {7: 4}}, "dynamic quantization to xnn_datatype_quint8 is not supported"),
    ],
)
def test_what_the_translation_does_not_honour_is_refused(changes, message):
    with pytest.raises(pterun.UnsupportedError, match=message):
        run(delegated(graph(**changes)))


def test_a_node_that_moves_elements_keeps_its_bounds():
    (one,) = struct.unpack("<I", struct.pack("<f", 1))
    assert run(delegated(graph(kind=COPY, node={3: {0: 0, 1: one}}))) == [0, 1]
