"""Tensors that are not numpy's. Needs torch and ml_dtypes."""

import gc
import sys

import ml_dtypes
import numpy as np
import programs
import pytest
import single_call
import torch

import pterun


def negation(x):
    file, _ = single_call.write("aten::neg.out", (x,), x)
    return pterun.load(file)


class Foreign:
    """Speaks DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldForeign(Foreign):
    def __dlpack__(self):
        return self.array.__dlpack__()


@pytest.mark.parametrize(
    "rearrange",
    [
        lambda x: x,
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda x: x.requires_grad_(),
        lambda x: torch.nn.Parameter(x),
        lambda x: torch.stack([x * 0, x], -1)[..., 1],
        lambda x: torch.complex(x, -x).conj().imag,
    ],
)
def test_torch_in_gives_torch_out(rearrange):
    [([x], [expected])] = programs.calls("resnet")
    (output,) = programs.load("resnet")(rearrange(torch.tensor(x)))
    gc.collect()
    assert type(output) is torch.Tensor
    programs.assert_matches(output.numpy(), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64, torch.complex64])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_a_torch_output_outlives_its_program(dtype, shape):
    x = (torch.randn(shape, dtype=dtype if dtype.is_complex else None) * 9).to(dtype)
    view = x.conj()
    references = sys.getrefcount(view)
    with negation(x) as program:
        (output,) = program(view, torch.zeros(1))
    gc.collect()
    torch.testing.assert_close(output, -view, rtol=0, atol=0)
    assert sys.getrefcount(view) == references


def test_a_call_keeps_the_elements_of_a_tensor_that_is_given_others():
    x = torch.ones(1 << 24)  # So large that freeing it unmaps it.

    class Rebinding(Foreign):
        def __dlpack__(self, **options):
            x.data = torch.zeros(1)
            return super().__dlpack__(**options)

    (output,) = negation(x)(x, Rebinding(np.zeros(1, np.float32)))
    assert (output == -1).all()


@pytest.mark.parametrize("kind", [Foreign, OldForeign])
def test_other_dlpack_objects_give_numpy(kind):
    [([x], [expected])] = programs.calls("resnet")
    references = sys.getrefcount(x)
    programs.assert_matches(*programs.load("resnet")(kind(x)), expected)
    assert sys.getrefcount(x) == references


@pytest.mark.parametrize("convert", [lambda x: x, torch.from_numpy, Foreign])
def test_an_input_that_fits_is_not_copied(convert, restore_limits):
    x = np.ones(100_000, np.float32)
    arguments = torch.from_numpy(x), 0, 7
    file, (_, extra) = single_call.write("aten::select_copy.int_out", arguments, torch.ones(()))
    method = pterun.load(file).load_method("forward")
    pterun.set_limits(memory=x.nbytes // 2)
    assert method(convert(x), extra)[0] == 1
    with pytest.raises(pterun.LimitError):
        method(convert(np.repeat(x, 2)[::2]), extra)


def test_a_read_only_dlpack_object():
    program, rows = programs.load("linear"), np.broadcast_to(np.ones(4, np.float32), (2, 4))
    programs.assert_matches(*program(Foreign(rows)), *program(rows))


def test_bfloat16_without_torch(monkeypatch):
    program = negation(torch.zeros(3, dtype=torch.bfloat16))
    inputs = np.array([1, -2.5, 3e30], ml_dtypes.bfloat16), np.zeros(1, np.float32)
    np.testing.assert_array_equal(*program(*inputs), -inputs[0], strict=True)
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(pterun.UnsupportedError, match="install ml_dtypes or pass torch tensors"):
        program(*inputs)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (torch.zeros(2, 4).double(), "has dtype float64, but must be float32"),
        (
            torch.zeros(2, 4).to(torch.float8_e5m2),
            "has dtype torch.float8_e5m2, but must be float32",
        ),
        (torch.zeros(2, 4, device="meta"), "cannot be read"),
        (torch.zeros(2, 4).to_sparse(), "cannot be read"),
        (torch.zeros([1] * 17), "has 17 axes, but must have 2"),
    ],
)
def test_nothing_is_cast(tensor, message):
    with pytest.raises(pterun.InputError, match=f"forward: input 0 {message}"):
        programs.load("linear")(tensor)


@pytest.mark.parametrize("name", ["linear", "encoder_dynamic", "shared_state", "external_weights"])
def test_metadata_is_upstreams(name):
    from executorch.runtime import Runtime

    def describe(runtime):
        program = runtime.get().load_program(programs.path(name))
        metadata = program.metadata("forward")
        tensors = [
            getattr(metadata, f"{side}_tensor_meta")(index)
            for side in ("input", "output", "attribute")
            for index in range(getattr(metadata, f"num_{side}s")())
        ]
        with pytest.raises(IndexError):
            metadata.input_tensor_meta(9)
        with pytest.raises(KeyError):
            program.load_method("absent")
        facts = [(t.sizes(), t.dtype(), t.nbytes(), t.is_memory_planned()) for t in tensors]
        return program.method_names, metadata.name(), facts

    assert describe(pterun.Runtime) == describe(Runtime)
