"""What can happen to a process in the middle of a call. Runs natively only."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import programs
import pytest
import sessions
from sessions import count, in_child, noise

import pterun


def test_a_child_of_a_fork_during_a_call_works_or_is_told_to_reset():
    program = sessions.load(threads=2)

    def use():
        try:
            begun, ended = count(program)
            assert begun == ended
            return "worked"
        except pterun.StateError as error:
            program.reset()
            assert count(program, side=96) == count(program.session()) == (1, 1)
            return str(error)

    assert in_child(use) == (0, "worked")
    with sessions.repeating(lambda: count(program, side=96)):
        while (child := in_child(use)) == (0, "worked"):
            pass
    assert child.status == 0
    assert child.result.endswith("cut off by a fork; call reset() first")


def test_a_child_of_a_fork_during_loads_copies_and_resets_works(tmp_path):
    latest = [sessions.load()]

    def churn():
        latest[0] = program = sessions.load(cache=tmp_path)
        sessions.assert_project_works(program)
        programs.load("unary").load_method("forward")
        program.load_method("slow")
        program.copy()
        program.reset()

    def use():
        sessions.assert_project_works(latest[0])
        programs.assert_program_matches("linear")
        return count(latest[0])

    with sessions.repeating(churn):
        assert {in_child(use) for _ in range(15)} == {(0, (1, 1))}


def test_a_child_of_a_fork_during_errors_can_have_its_own():
    program = sessions.load()
    method = program.load_method("forward")

    def fail():
        for _ in range(10):
            with contextlib.suppress(pterun.InputError):
                method.execute([])

    with sessions.repeating(fail):
        assert all(in_child(fail) == (0, None) for _ in range(100))


@pytest.mark.parametrize("seed", [None, 0])
def test_each_child_of_a_fork_draws_its_own_numbers(seed):
    program = sessions.load()
    session = program if seed is None else program.session(seed=seed)
    noise(session)

    def draw_here_and_in_a_child():
        return in_child(lambda: noise(session)).result + noise(session)

    numbers = [x for _ in range(3) for x in in_child(draw_here_and_in_a_child).result]
    numbers += noise(session)
    assert len(set(numbers)) == len(numbers) == 7 * 8


def test_a_seed_given_after_a_fork_means_what_it_does_before():
    program = sessions.load()
    expected = noise(program.session(seed=5))
    assert in_child(lambda: noise(program.session(seed=5))) == (0, expected)


@contextlib.contextmanager
def alarms(handler):
    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def interrupt_a_call(program):
    """Interrupt it as Ctrl-C does, once the handler finds it in the middle of its work."""
    method, matrix = program.load_method("slow"), sessions.identity(512)

    def handler(*_):
        try:
            program.copy()
        except pterun.StateError:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt from None

    with pytest.raises(KeyboardInterrupt), alarms(handler):
        sessions.until_it_raises(lambda: method(matrix, sessions.ZERO))


def test_ctrl_c_cancels_a_call_between_operators():
    program = sessions.load()
    interrupt_a_call(program)
    with pytest.raises(pterun.StateError, match="half updated"):
        count(program)
    program.reset()
    assert count(program) == (1, 1)


def test_a_handler_may_reset_and_cancel_the_call_that_it_interrupts():
    program = sessions.load()

    def handler(*_):
        program.cancel()
        program.reset()

    with alarms(handler), pytest.raises(pterun.CancelledError):
        sessions.until_it_raises(lambda: count(program, side=512))
    assert count(program) == (1, 1)


def test_ctrl_c_cancels_in_the_child_of_a_fork_on_another_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(in_child, lambda: interrupt_a_call(sessions.load())).result() == (
            0,
            None,
        )
