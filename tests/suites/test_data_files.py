"""A key means one thing in all of a program's files."""

import re
import struct

import programs
import pytest

import pterun

PTE = programs.path("external_weights")
PTD = PTE.with_suffix(".ptd")
DATA = PTD.read_bytes()


def refuses(message):
    return pytest.raises(pterun.FormatError, match=re.escape(message))


def hashed_keys(file):
    """Delegates call their weights by a hash."""
    return list(dict.fromkeys(re.findall(rb"[0-9a-f]{64}", file)))


def test_equal_data_may_be_given_twice():
    programs.assert_program_matches("external_weights", pterun.load(PTE, data=[PTD, DATA, PTD]))


def test_files_that_differ_in_one_bit(tmp_path):
    last = len(DATA.rstrip(b"\0")) - 1
    changed = DATA[:last] + bytes([DATA[last] ^ 1]) + DATA[last + 1 :]
    (other := tmp_path / "other.ptd").write_bytes(changed)
    with refuses(f"{PTD} and {other} give different data for the key '2.bias'"):
        pterun.load(PTE, data=[PTD, other])
    with refuses("data[0] and data[2] give different data for the key '2.bias'"):
        pterun.load(PTE, data=[DATA, DATA, changed])


def test_the_same_bytes_in_another_shape():
    shape, turned = struct.pack("<3i", 2, 3, 16), struct.pack("<3i", 2, 16, 3)
    assert DATA.count(shape) == 1
    with refuses("for the key '2.weight': float32 [3, 16] and float32 [16, 3]"):
        pterun.load(PTE, data=[DATA, DATA.replace(shape, turned)])


def test_a_key_twice_in_one_file():
    with refuses("two entries of the data give different data for the key '0.bias'"):
        pterun.load(PTE, data=DATA.replace(b"2.bias", b"0.bias"))
    pte = programs.path("xnnpack_products").read_bytes()
    first, second, *_ = hashed_keys(pte)
    with refuses(f"two entries of the program give different data for the key '{first.decode()}'"):
        pterun.load(pte.replace(second, first))


def test_a_key_of_the_program_itself():
    pte = programs.path("xnnpack_products").read_bytes()
    pterun.load(pte, data=DATA)
    renamed = pte.replace(hashed_keys(pte)[0], b"0.bias".ljust(64, b"\0"))
    with refuses("the program and the data give different data for the key '0.bias'"):
        pterun.load(renamed, data=DATA)
