""".bpte files, and `pterun check`."""

import contextlib
import random
from pathlib import Path

import numpy as np
import programs
import pytest

import pterun
from pterun import cli

BUNDLE = Path(__file__).parents[1] / "fixtures" / "bundles" / "cases.bpte"


def check(capsys, *arguments):
    status = cli.main(["check", *map(str, arguments)])
    printed = capsys.readouterr()
    return status, (printed.out + printed.err).splitlines()


@pytest.mark.parametrize("source", [BUNDLE, BUNDLE.read_bytes()], ids=["path", "bytes"])
def test_a_bundle_loads_as_its_program(source):
    scores, classes = pterun.load(source)(np.ones((1, 2, 3, 4), np.float32), 2)
    assert scores.shape == (1, 3, 3, 4)
    np.testing.assert_array_equal(classes, scores.argmax(1))


def test_each_case_is_checked(capsys):
    status, (first, second, inexact, wrong) = check(capsys, BUNDLE)
    assert (status, first, second) == (1, "case 0, forward: ok", "case 1, forward: ok")
    assert inexact.startswith("case 2, forward: output 0 is off by 0.01, where 0.000")
    assert wrong == "case 3, forward: output 1 differs in 1 of 12 elements"
    assert check(capsys, BUNDLE, "--tolerance", 0.1)[1][2:] == ["case 2, forward: ok", wrong]


def test_a_plain_program_has_nothing_to_check(capsys):
    status, (line,) = check(capsys, programs.path("linear"))
    assert (status, line.endswith("has no bundled cases; a .bpte holds those")) == (2, True)


def test_a_bundle_that_cannot_be_read_says_why():
    whole = BUNDLE.read_bytes()
    with pytest.raises(pterun.FormatError, match="is cut off or damaged"):
        pterun.load(whole[:-100])
    with pytest.raises(pterun.UnsupportedError, match="BP09, but this pterun reads BP08"):
        pterun.load(whole.replace(b"BP08", b"BP09", 1))


def test_a_damaged_bundle_loads_or_raises():
    pick, outcomes = random.Random(0), 0
    for _ in range(400):
        damaged = bytearray(BUNDLE.read_bytes())
        damaged[pick.randrange(len(damaged))] = pick.randrange(256)
        with contextlib.suppress(pterun.Error):
            native = pterun.load(damaged)._file.native
            outcomes += all(native.bundled_case(index) for index in range(4))
    assert 100 < outcomes < 390
