"""Sessions on threads, other libraries' tensors and streams, and errors."""

import contextlib
import importlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import programs
import torch

import pterun
from tools.gpu_bundle.check.cases import Case, Setup, UnavailableError, assert_same_bits

_DELAY_CYCLES = 4 * 10**8


@contextlib.contextmanager
def behind_a_delay(setup: Setup, stream: Any = None) -> Iterator[None]:
    """Work in it goes on a side stream that is busy, so what does not wait for it runs too soon."""
    if setup.torch_device == "cpu":
        yield
        return
    setup.synchronize()
    with torch.cuda.stream(stream or torch.cuda.Stream()):
        torch.cuda._sleep(_DELAY_CYCLES)
        yield
    setup.synchronize()


def _on_threads(setup: Setup, name: str, has_state: bool) -> None:
    program = programs.load(name, device=setup.device)

    def work(_: int) -> None:
        for _ in range(1 if setup.torch_device == "cpu" else 25):
            programs.assert_program_matches(name, program.session() if has_state else program)
            # An application's own work goes on while others record their graphs.
            assert torch.ones(64, device=setup.torch_device).sum() == 64

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def _copied_session(setup: Setup) -> None:
    session = programs.load("cached_decoder", device=setup.device).session()
    for inputs, expected in programs.calls("cached_decoder"):
        previous, session = session, session.copy()
        previous.reset()
        programs.assert_matches(session(*inputs)[0], expected[0])


def _warm(setup: Setup, convert: Any) -> tuple[pterun.Program, Any, Any]:
    """A program with nothing left to allocate, which could wait; an input; and its answer."""
    program = programs.load("resnet", device=setup.device)
    [image], [expected] = programs.calls("resnet")[0]
    answer = program(image)[0]
    programs.assert_matches(answer, expected)
    for _ in range(3):
        program(convert(np.zeros_like(image)))
    return program, convert(image), answer


def _in_torch(setup: Setup) -> tuple[pterun.Program, Any, Any]:
    return _warm(setup, lambda array: torch.from_numpy(array).to(setup.torch_device))


def _torch_tensors(setup: Setup) -> None:
    program, image, answer = _in_torch(setup)
    with_gaps = torch.stack([image, image + 1], -1)[..., 0]
    unaligned = torch.cat([image.new_zeros(1), image.flatten()])[1:].view(image.shape)
    given = [image, with_gaps, unaligned, image.contiguous(memory_format=torch.channels_last)]
    outputs = [program(x)[0] for x in given]
    program(image + 1)
    program.close()
    for output in outputs:
        assert (type(output), output.device) == (torch.Tensor, image.device)
        programs.assert_matches(output.cpu().numpy(), answer)


def _torch_input_on_a_stream(setup: Setup) -> None:
    program, image, answer = _in_torch(setup)
    # A side stream, and then the default one.
    for stream in [None, torch.cuda.default_stream()] if image.is_cuda else [None]:
        late = torch.zeros_like(image)
        with behind_a_delay(setup, stream):
            output = program(late.copy_(image))[0].clone()
        assert_same_bits(output, answer, "an input that is still being written")


def _torch_output_on_a_stream(setup: Setup) -> None:
    program, image, answer = _in_torch(setup)
    other = (image + 1).cpu()
    on_device, output = other.to(image.device), program(image)[0]
    copy = torch.zeros_like(output)
    with behind_a_delay(setup):
        copy.copy_(output)
        del output
        with torch.cuda.stream(torch.cuda.Stream()) if image.is_cuda else contextlib.nullcontext():
            program(on_device)
    assert_same_bits(copy, answer, "dropping an output that a stream has yet to read")


def _optional(setup: Setup, library: str) -> Any:
    if setup.torch_device == "cpu":
        raise UnavailableError("it needs a GPU")
    try:
        return importlib.import_module(library)
    except ImportError as error:
        raise UnavailableError(str(error)) from error


def _cupy(setup: Setup) -> None:
    cupy = _optional(setup, "cupy")
    program, image, answer = _warm(setup, cupy.asarray)
    late, stream = cupy.zeros_like(image), cupy.cuda.Stream(non_blocking=True)
    with behind_a_delay(setup, torch.cuda.ExternalStream(stream.ptr)), stream:
        late.data.copy_from_device_async(image.data, image.nbytes, stream)
        output = program(late)[0]
    assert isinstance(output, cupy.ndarray), f"the output is a {type(output)}"
    assert_same_bits(output.get(), answer, "an input that is still being written")


def _jax(setup: Setup) -> None:
    jax = _optional(setup, "jax")
    if jax.default_backend() != "gpu":
        raise UnavailableError("this JAX has no GPU")
    program, image, answer = _warm(setup, jax.numpy.asarray)

    def slowly(image: Any, identity: Any) -> Any:
        for _ in range(8):
            identity = identity @ identity
        return image * identity[0, 0]

    late, identity = jax.jit(slowly), jax.numpy.eye(8192)
    late(image * 0, identity).block_until_ready()
    output = program(late(image, identity))[0]
    assert isinstance(output, jax.Array), f"the output is a {type(output)}"
    assert output.devices() == image.devices()
    assert_same_bits(np.array(output), answer, "an input that is still being written")


@contextlib.contextmanager
def _raises(kind: type[Exception], text: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        if text not in str(error):
            raise
    else:
        raise AssertionError(f"there was no {kind.__name__}")


def _bad_index(setup: Setup) -> None:
    program = programs.load("llm_gemma", device=setup.device)
    for _ in range(3):
        with _raises(pterun.ExecutionError, "9999"):
            program(np.array([[9999]]), np.array([0]))
        program.reset()
    programs.assert_program_matches("llm_gemma", program)


def _no_such_device() -> None:
    with _raises(pterun.Error, "99"):
        programs.load("linear", device="cuda:99")


def cases(setup: Setup) -> Iterator[Case]:
    for name, has_state in (("resnet", False), ("encoder_dynamic", False), ("llm_gemma", True)):
        yield Case(f"{name} on four threads", partial(_on_threads, setup, name, has_state))
    for name, check in {
        "a copied session": _copied_session,
        "torch's tensors": _torch_tensors,
        "torch's stream, before a call": _torch_input_on_a_stream,
        "torch's stream, after a call": _torch_output_on_a_stream,
        "CuPy": _cupy,
        "JAX": _jax,
        "an index out of range": _bad_index,
    }.items():
        yield Case(name, partial(check, setup))
    if setup.device != "cpu":
        yield Case("no such device", _no_such_device)
