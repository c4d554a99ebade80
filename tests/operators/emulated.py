"""Runs programs on an emulated CPU. server.cc describes the messages."""

import functools
import os
import struct
import subprocess
import sys
from pathlib import Path

import torch
from writer import SCALAR_TYPES

import pterun
from pterun.errors import BY_CODE
from pterun.program import PRECISIONS

IS_WANTED = "EMULATED_CPU" in os.environ
_DEVICE = os.environ.get("TEST_DEVICE", "cpu")
_DTYPES = {number: dtype for dtype, number in SCALAR_TYPES.items()}
_NUMBER_FORMATS = {2: "q", 3: "d", 4: "?7x"}


def _command():
    cpu, server = os.environ["EMULATED_CPU"], os.environ["SERVER"]
    if cpu == "host":
        return [server]
    if "BOCHS" in os.environ:
        return [sys.executable, os.environ["BOCHS"], cpu, server]
    qemu, compiler = (Path(os.environ[name]).resolve() for name in ("QEMU", "AARCH64_COMPILER"))
    sysroot = compiler.parents[1] / "aarch64-conda-linux-gnu" / "sysroot"
    return [qemu, "-cpu", cpu, "-L", sysroot, server]


@functools.cache
def _start():
    """The server, and the instruction set that it reports."""
    # No CPU of QEMU's has bfloat16 without i8mm.
    cap = {"PTERUN_ISA": isa if (isa := os.environ.get("EMULATED_ISA")) == "neon_bf16" else ""}
    pipe = subprocess.PIPE
    server = subprocess.Popen(_command(), stdin=pipe, stdout=pipe, env=os.environ | cap)
    return server, server.stdout.readline().decode().strip()


def _server():
    return _start()[0]


def isa():
    """The instruction set that execute() runs on."""
    return _start()[1] if IS_WANTED else pterun.get_isa()


def _words(*numbers):
    return struct.pack(f"{len(numbers)}q", *numbers)


def _encode(tensor):
    rows = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)
    head = _words(SCALAR_TYPES[rows.dtype], rows.dim(), *rows.shape, rows.nbytes)
    return head + (rows.view(-1).view(torch.uint8).numpy().tobytes() if rows.numel() else b"")


def _read(layout="q"):
    return struct.unpack(layout, _server().stdout.read(8))[0]


def _read_value():
    if layout := _NUMBER_FORMATS.get(_read()):
        return _read(layout)
    dtype, sizes = _DTYPES[_read()], [_read() for _ in range(_read())]
    data = bytearray(_server().stdout.read(_read()))
    return (torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)).view(
        sizes
    )


def execute(file, inputs, precision="f32"):
    """Runs natively, on TEST_DEVICE if that is set, unless the test is one of the emulated."""
    if not IS_WANTED:
        return pterun.load(file, precision=precision, device=_DEVICE)(*inputs)
    _server().stdin.write(
        b"".join(
            [
                _words(len(file)),
                file,
                _words(PRECISIONS.index(precision), len(inputs)),
                *map(_encode, inputs),
            ]
        )
    )
    _server().stdin.flush()
    if code := _read():
        raise BY_CODE[code](_server().stdout.read(_read()).decode())
    return [_read_value() for _ in range(_read())]
