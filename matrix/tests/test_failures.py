"""The first real error of a build's output."""

import pytest

from wheelmatrix.building.with_bazel import failures_in
from wheelmatrix.standalone.failure import explain, first_error

NOISE = """gcc -Werror=format -c error.c
a.cc:1:1: warning: 'error' is unused
-- Performing Test HAS_ERROR - Failed
FAILED: [code=1] a.o
%s
ninja: build stopped: subcommand failed.
subprocess.CalledProcessError: Command '['ninja']' returned non-zero exit status 1.
error: subprocess-exited-with-error
ERROR: Failed building wheel for demo
"""


@pytest.mark.parametrize(
    "error",
    [
        "a.cc:2:9: error: 'b' was not declared in this scope",
        "a.cc:1:10: fatal error: x.h: No such file or directory",
        'a.cu(3): error: identifier "b" is undefined',
        "a.cu(3): error #20011-D: calling a __host__ function",
        "a.cpp(7): error C2065: 'b': undeclared identifier",
        "a.obj : error LNK2019: unresolved external symbol f",
        "nvcc fatal : Unsupported gpu architecture 'compute_37'",
        "a.cc:(.text+0x5): undefined reference to `f()'",
        "CMake Error at CMakeLists.txt:3 (message):\n  no torch",
        "ModuleNotFoundError: No module named 'numpy'",
        "/bin/sh: 1: protoc: not found",
    ],
)
def test_it_is_told_from_what_comes_before_and_after(error):
    assert first_error(NOISE % error) == " ".join(error.split())


def test_a_compiler_that_was_told_to_colour_its_words_is_understood():
    coloured = "\x1b[01m\x1b[Ka.cc:2:9:\x1b[m\x1b[K \x1b[01;31m\x1b[Kerror: \x1b[m\x1b[Kno b"
    assert first_error(NOISE % coloured) == "a.cc:2:9: error: no b"
    assert "\x1b" not in explain(NOISE % coloured, "demo", "again")


def test_the_linker_is_named_without_its_folder():
    error = "ld: cannot find -lx: No such file or directory"
    assert first_error(NOISE % f"/sandbox/1/gcc/bin/{error}") == error


def test_a_long_output_is_cut_around_it():
    text = explain(
        "line\n" * 10**5 + "/tmp/x/source/a.c:1:1: error: b\n" + "more\n" * 10**5, "demo", "again"
    )
    assert text.splitlines()[-3:] == [
        "wheelmatrix: cannot build demo",
        "  a.c:1:1: error: b",
        "  To repeat it: again",
    ]
    assert len(text) < 2000


@pytest.mark.parametrize(
    "preamble",
    [
        "no such package '@@source//': ",
        "Traceback (most recent call last):\n  File x\nError in fail: ",
        "com.google.devtools.build.lib.rules.repository.RepositoryFunction"
        "$AlreadyReportedRepositoryAccessException: ",
    ],
)
def test_a_source_that_is_refused_gives_the_reason_without_bazels_words(preamble):
    cause = {"configuredLabel": {"label": "@@source//:sources"}}
    events = [
        {"id": {"targetCompleted": {"label": "//wheels:demo.dist"}}, "children": [cause]},
        {"id": cause, "aborted": {"description": f"{preamble}package.yml: it would lack a.py"}},
    ]
    assert failures_in(events) == {"demo.dist": "package.yml: it would lack a.py"}
