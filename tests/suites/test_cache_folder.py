"""`load(cache=...)`. test_memory.py shows that processes share its files."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest
import sessions

import pterun


def start(folder):
    """Use a program as a new process would: none of its weights is in memory."""
    with sessions.load(cache=folder) as program:
        sessions.assert_project_works(program)


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "secret")


def versions(folder):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in entries(folder)}


@pytest.mark.parametrize("name", ["resnet", "cached_decoder", "llm_int4_xnnpack"])
def test_the_answers_are_the_same_from_an_empty_folder_and_a_full_one(name, tmp_path):
    for _ in range(2):
        with programs.load(name, cache=tmp_path) as program:
            programs.assert_program_matches(name, program)


def test_a_second_start_writes_nothing(tmp_path):
    folder = tmp_path / "not yet" / "mädé"
    start(folder)
    first = versions(folder)
    start(str(folder))
    assert len(first) == 1
    assert versions(folder) == first


def flip_a_bit(data):
    return data[:1000] + bytes([data[1000] ^ 64]) + data[1001:]


@pytest.mark.parametrize(
    "damage",
    [flip_a_bit, lambda data: data[:-1], lambda data: data + b"\0", lambda data: bytes(len(data)),
     lambda _: b""],
)  # fmt: skip
def test_a_damaged_entry_is_rebuilt(damage, tmp_path):
    start(tmp_path)
    [entry] = entries(tmp_path)
    sound = entry.read_bytes()
    entry.write_bytes(damage(sound))
    start(tmp_path)
    assert entry.read_bytes() == sound


def other_weights():
    data = sessions.PATH.read_bytes()
    first = np.arange(7, dtype=np.float32).tobytes() * 9
    assert first in data
    return data.replace(first, bytes(len(first)), 1)


def test_other_weights_in_the_same_file_get_another_entry(tmp_path):
    file, folder = tmp_path / "model.pte", tmp_path / "cache"
    for contents in (other_weights(), sessions.PATH.read_bytes()):
        file.write_bytes(contents)
        with pterun.load(file, cache=folder) as program:
            [output] = program.load_method("project")(np.ones((2, 64), np.float32))
    np.testing.assert_array_equal(output[0], sessions.periodic_product(128, 64))
    assert len(entries(folder)) == 2


def test_a_sound_entry_under_the_name_of_another_is_rebuilt(tmp_path):
    with pterun.load(other_weights(), cache=tmp_path) as program:
        program.load_method("project")
    [foreign] = entries(tmp_path)
    start(tmp_path)
    [own] = set(entries(tmp_path)) - {foreign}
    sound = own.read_bytes()
    own.write_bytes(foreign.read_bytes())
    start(tmp_path)
    assert own.read_bytes() == sound


@pytest.mark.parametrize("secret", [b"", b"short", bytes(32)])
def test_a_damaged_secret_costs_only_the_packing(secret, tmp_path):
    start(tmp_path)
    next(tmp_path.rglob("secret")).write_bytes(secret)
    start(tmp_path)
    start(tmp_path)
    assert len(entries(tmp_path)) == 2


def test_an_entry_that_cannot_be_written_stays_in_memory(tmp_path):
    start(tmp_path)
    [entry] = entries(tmp_path)
    entry.unlink()
    (entry / "in the way").mkdir(parents=True)
    start(tmp_path)
    assert entries(tmp_path) == []


def test_threads_fill_one_folder_at_once(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, [tmp_path] * 8))
    assert len(entries(tmp_path)) == 1


def test_an_entry_that_is_overwritten_while_it_is_mapped_is_not_shared(tmp_path):
    first = sessions.load(cache=tmp_path)
    first.load_method("project")
    [entry] = entries(tmp_path)
    # Windows refuses, which serves as well.
    with contextlib.suppress(PermissionError), entry.open("r+b") as file:
        file.write(b"damage")
        file.flush()
        os.utime(entry, (0, 0))  # The clock may not have ticked.
    start(tmp_path)


def test_a_folder_that_cannot_be_made_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(pterun.FileError, match=r"cannot use .*file as the cache folder"):
        sessions.load(cache=tmp_path / "file")
