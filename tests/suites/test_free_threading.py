"""On a free-threaded Python, where only the binding itself keeps threads apart."""

import contextlib
import sys
import time

import pytest
import sessions

import pterun


def test_the_gil_stays_off():
    sessions.assert_project_works(sessions.load())
    assert not sys._is_gil_enabled()


def test_threads_use_and_close_a_session_that_another_is_closing():
    program = sessions.load()
    newest = [program.session()]

    def use_and_close():
        with contextlib.suppress(pterun.StateError):
            (session := newest[0]).reset()
            session.close()

    deadline = time.monotonic() + 1
    with sessions.repeating(use_and_close):
        while time.monotonic() < deadline:
            closed, newest[0] = newest[0], program.session()
            closed.close()
            with pytest.raises(pterun.StateError):
                closed.reset()
    sessions.assert_project_works(program)
