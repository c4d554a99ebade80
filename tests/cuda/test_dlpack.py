"""Tensors in the GPU's memory, into a call and out of it. The bundle does this with torch's."""

import foreign
import numpy as np
import programs
import pytest

import pterun

pytestmark = pytest.mark.usefixtures("driver")


@pytest.fixture
def resnet():
    [image], [expected] = programs.calls("resnet")[0]
    with programs.load("resnet", device="cuda") as program:
        program(image)
        yield program, image, expected


def test_a_tensor_that_is_still_being_written_goes_in_and_out_with_no_copy(driver):
    inputs, [expected] = programs.calls("linear")[0]
    program = programs.load("linear", device="cuda")
    program(*inputs)
    given = foreign.asarray(inputs[0])
    with driver.counting() as counts:
        (output,) = program(given)
    assert not [name for name in counts if "Memcpy" in name or "Copy" in name]
    assert isinstance(output, foreign.Array)
    programs.assert_matches(output.numpy(), expected)


@pytest.mark.parametrize("name", ["cached_decoder", "encoder_dynamic", "llm_gemma", "reduction"])
def test_any_input_may_be_on_either_side(name):
    """Some are read on the host too, as a position in a cache is."""
    for is_on_gpu in (lambda i: True, lambda i: i % 2 == 0):
        program, reference = (programs.load(name, device="cuda") for _ in range(2))
        for inputs, _ in programs.calls(name):
            given = [foreign.asarray(x) if is_on_gpu(i) else x for i, x in enumerate(inputs)]
            for actual, expected in zip(program(*given), reference(*inputs), strict=True):
                np.testing.assert_array_equal(actual.numpy(), expected)


def test_any_strides_and_alignment(resnet):
    program, image, expected = resnet
    for stored, select in [
        (np.stack([image, image + 1], -1), lambda x: x[..., 0]),
        (np.append(np.float32(0), image), lambda x: x[1:].reshape(image.shape)),
        (image.transpose(0, 2, 3, 1), lambda x: x.transpose(0, 3, 1, 2)),
    ]:
        programs.assert_matches(program(foreign.asarray(stored).view(select))[0].numpy(), expected)


def test_an_output_outlives_later_calls_and_its_program(resnet):
    program, image, expected = resnet
    outputs = [program(foreign.asarray(x))[0] for x in (image, image + 1, image + 2)]
    program.close()
    programs.assert_matches(outputs[0].numpy(), expected)


def test_dropped_outputs_serve_again(driver):
    inputs, _ = programs.calls("linear")[0]
    program, given = programs.load("linear", device="cuda"), foreign.asarray(inputs[0])
    with driver.counting() as counts:
        for _ in range(200):
            program(given)
    assert counts["cuMemAlloc"] < 50


def test_a_library_without_from_dlpack_gets_an_object_that_has_dlpack(resnet):
    class Bare(foreign.Array):
        pass

    program, image, expected = resnet
    given = foreign.asarray(image)
    given.__class__ = Bare
    (output,) = program(given)
    programs.assert_matches(foreign.from_dlpack(output).numpy(), expected)
    with pytest.raises(BufferError, match="never copied"):
        output.__dlpack__(copy=True)


def test_what_cannot_be_read_is_refused(resnet):
    program, image, _ = resnet
    with pytest.raises(pterun.InputError, match=r'is on cuda:1, .* device="cuda:1"'):
        program(foreign.asarray(image, gpu=1))
    with pytest.raises(pterun.InputError, match="no negative one"):
        program(foreign.asarray(image).view(lambda x: x[..., ::-1]))
