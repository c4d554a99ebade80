"""Sessions, and the options of a load."""

import contextlib
import gc
import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest
import sessions
from sessions import count, noise, write

import pterun

STATEFUL = ["state", "shared_state", "odd_buffers", "unallocated_state", "cached_decoder"]


@pytest.mark.parametrize("name", STATEFUL)
def test_each_session_starts_afresh(name):
    program = programs.load(name)
    for session in (program, program.session(), program.session()):
        programs.assert_program_matches(name, session)


def test_sessions_do_not_see_each_other():
    program = sessions.load()
    first, second = program.session(), program.session()
    write(first, position=0, key=1, token=0)
    write(program, position=3, key=9, token=0)
    assert write(second, position=1, key=2, token=1) == ([0, 2, 0, 0], [0, 20, 0, 0])
    second.reset()
    program.reset()
    assert write(first, position=2, key=3, token=2) == ([1, 0, 3, 0], [10, 0, 30, 0])


@pytest.mark.parametrize("file", ["shared_state", "unnamed_shared_state"])
def test_methods_share_buffers_within_a_session_only(file):
    program, ones = programs.load(file), np.ones(3, np.float32)
    session = program.session()
    session.load_method("add_ten")(ones)
    branch = session.copy()
    branch(ones)
    read = [each.load_method("read")(ones)[0][0] for each in (program, session, branch)]
    assert read == [0, 10, 11]


def test_a_copy_branches_from_a_shared_start():
    session = sessions.load().session()
    write(session, position=0, key=1, token=0)
    branch = session.copy()
    assert write(session, position=1, key=2, token=1) == ([1, 2, 0, 0], [10, 20, 0, 0])
    assert write(branch, position=1, key=3, token=2) == ([1, 3, 0, 0], [10, 30, 0, 0])
    branch.reset()
    assert write(branch, position=1, key=3, token=2) == ([0, 3, 0, 0], [0, 30, 0, 0])


def test_a_session_outlives_the_name_of_its_program():
    session = sessions.load().session()
    gc.collect()
    assert count(session) == (1, 1)


def test_threads_run_their_own_sessions_at_once():
    program = sessions.load()

    def converse(turns):
        session = program.session()
        return [count(session, side=8) for _ in range(turns)][-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(converse, range(1, 9))) == [(turns, turns) for turns in range(1, 9)]


def test_threads_copy_one_session_at_once():
    prompt = sessions.load().session()
    count(prompt)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: count(prompt.copy()), range(20))) == {(2, 2)}


def test_threads_that_overlap_on_one_buffer_are_refused_and_change_nothing():
    program, succeeded, refusals = sessions.load(), [], []

    def call():
        try:
            succeeded.append(count(program, side=32))
        except pterun.StateError as error:
            refusals.append(str(error))

    with sessions.repeating(call):
        while not refusals:
            call()
    assert "from program.session()" in refusals[0]
    assert count(program) == (len(succeeded) + 1,) * 2


def test_threads_that_reset_never_leave_some_buffers_reset_and_others_not():
    program = sessions.load()
    with sessions.repeating(program.reset):
        for _ in range(30):
            begun, ended = count(program)
            assert begun == ended


def test_a_failed_call_leaves_its_buffers_unusable_until_they_are_reset():
    program = sessions.load()
    session = program.session()
    with pytest.raises(pterun.ExecutionError, match="index 99 is out of range"):
        write(session, position=2, key=7, token=99)
    for use in (lambda: write(session, position=0, key=1, token=0), session.copy):
        with pytest.raises(pterun.StateError, match=r"half updated.*call reset\(\) first"):
            use()
    assert count(session) == (1, 1)  # Its other buffers are sound, as are other sessions.
    assert write(program, position=0, key=1, token=0) == ([1, 0, 0, 0], [10, 0, 0, 0])
    session.load_method("forward").reset()
    assert write(session, position=0, key=1, token=0) == ([1, 0, 0, 0], [10, 0, 0, 0])


def test_a_call_that_is_refused_at_its_start_leaves_the_buffers_usable():
    program = sessions.load()
    write(program, position=0, key=1, token=0)
    with pytest.raises(pterun.InputError):
        program(np.ones((2, 1), np.float32), sessions.ZERO, sessions.ZERO)
    assert write(program, position=1, key=2, token=1) == ([1, 2, 0, 0], [10, 20, 0, 0])


def test_a_thread_cancels_the_calls_of_one_session():
    program = sessions.load()
    session = program.session()
    method = session.load_method("slow_and_stateless")

    def cancel():
        session.cancel()
        time.sleep(0.001)

    with sessions.repeating(cancel):
        with pytest.raises(pterun.CancelledError, match=r"slow_and_stateless: aten::mm.*cancelled"):
            sessions.until_it_raises(lambda: method(sessions.identity(64)))
        assert count(program, side=32) == (1, 1)
    assert count(session) == (1, 1)


def test_a_thread_that_cancels_leaves_nothing_half_done_unawares():
    session = sessions.load().session()

    def cancel():
        session.cancel()
        time.sleep(0.001)

    def call():
        with contextlib.suppress(pterun.CancelledError):
            begun, ended = count(session, side=64)
            assert begun == ended

    with sessions.repeating(cancel), pytest.raises(pterun.StateError, match="half updated"):
        sessions.until_it_raises(call)
    session.reset()
    assert count(session) == (1, 1)


def test_a_thread_can_cancel_a_call_after_closing_its_session():
    def close_and_cancel_a_call():
        session = sessions.load().session()
        count(session)
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(count, session, side=128)
            with contextlib.suppress(pterun.StateError):
                while not call.done():
                    session.copy()
            session.close()
            session.cancel()
        call.result()

    with pytest.raises(pterun.CancelledError):
        sessions.until_it_raises(close_and_cancel_a_call)


def test_two_shared_buffers_with_one_name_are_refused():
    file = (sessions.FOLDER / "two_shared.pte").read_bytes()
    pterun.load(file).load_method("forward")
    with pytest.raises(pterun.FormatError, match="two of its buffers are called buffer_a"):
        pterun.load(file.replace(b"buffer_b", b"buffer_a")).load_method("forward")


def test_a_seed_fixes_the_random_numbers():
    program = sessions.load()
    session = program.session(seed=0)
    first, second = noise(session), noise(session)
    assert not {*first} & {*second}
    assert noise(sessions.load(threads=3).session(seed=np.int64(0))) == first
    assert not {*noise(program.session(seed=1))} & {*first, *second}
    session.reset()
    assert noise(session) == first
    assert noise(session.copy()) == second
    assert noise(session.copy(seed=0)) == first
    assert noise(session) == second


def test_sessions_without_a_seed_differ():
    program = sessions.load()
    draws = [noise(program), noise(program.session()), noise(program.session())]
    program.reset()
    assert len({tuple(draw) for draw in (*draws, noise(program))}) == 4


@pytest.mark.parametrize("seed", [-1, 2**64, 1.0, "1"])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(pterun.InputError, match=r"must be an int from 0 to 2\*\*64 - 1"):
        sessions.load().session(seed=seed)


def test_closing_a_program_closes_all_that_came_from_it(tmp_path):
    file = shutil.copyfile(sessions.PATH, tmp_path / "model.pte")
    with pterun.load(file) as program:
        session, method = program.session(), program.session().load_method("noise")
        uniform, _ = method()
    file.unlink()  # Which Windows allows only if it is closed.
    uses = [method, program.session, session.copy, session.reset, lambda: count(session)]
    for use in (*uses, lambda: pickle.dumps(program)):
        with pytest.raises(pterun.StateError, match="has been closed"):
            use()
    assert ((uniform >= 0) & (uniform < 1)).all()
    program.close()


def test_closing_a_session_leaves_the_others():
    program = sessions.load()
    with program.session() as session:
        count(session)
        branch = session.copy()
    with pytest.raises(pterun.StateError, match="has been closed"):
        count(session)
    assert (count(branch), count(program)) == ((2, 2), (1, 1))


def test_a_thread_that_is_in_a_call_finishes_it_after_close():
    program, results = sessions.load(), []
    with ThreadPoolExecutor(1) as pool:
        calls = pool.submit(
            sessions.until_it_raises, lambda: results.append(count(program, side=32))
        )
        while not results and not calls.done():
            time.sleep(0.001)
        program.close()
    assert "has been closed" in str(calls.exception())
    assert results == [(turn, turn) for turn in range(1, len(results) + 1)]


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_program_pickles_with_its_data_and_options(as_bytes, monkeypatch, tmp_path):
    monkeypatch.chdir(programs.FOLDER)
    files = [programs.path("external_weights").with_suffix(suffix) for suffix in (".pte", ".ptd")]
    pte, data = (file.read_bytes() if as_bytes else file.name for file in files)
    pickled = pickle.dumps(pterun.load(pte, data=data))
    limited = pickle.dumps(pterun.load(pte, data=data, limits={"values": 1}))
    monkeypatch.chdir(tmp_path)
    programs.assert_program_matches("external_weights", pickle.loads(pickled))
    with pytest.raises(pterun.LimitError):
        pickle.loads(limited).load_method("forward")


def test_a_pickled_program_is_not_silently_another(tmp_path):
    file = shutil.copyfile(programs.path("linear"), tmp_path / "model.pte")
    pickled = pickle.dumps(pterun.load(file))
    shutil.copyfile(programs.path("state"), file)
    with pytest.raises(pterun.FileError, match="has changed since the pickled program was loaded"):
        pickle.loads(pickled)
    with pytest.raises(TypeError, match="a session cannot be pickled"):
        pickle.dumps(sessions.load().session())


def test_memory_follows_the_shapes_and_not_their_bounds():
    image = sessions.load(limits={"memory": 16 << 20}).load_method("image")
    for side in (8, 24, 24, 9, 40, 41, 42, 8):
        sessions.assert_image_works(image, side)
    with pytest.raises(pterun.LimitError, match=r'pterun.load\(..., limits={"memory": N}\)'):
        image(np.ones((1, 1, 1024, 1024), np.float32))
    sessions.assert_image_works(image, 24)


@pytest.mark.parametrize("name", ["encoder_dynamic", "symbolic", "data_dependent", "loop"])
def test_shapes_that_change_and_repeat_in_any_order(name):
    program, calls = programs.load(name), programs.calls(name)
    for index in np.random.default_rng(0).integers(len(calls), size=12):
        inputs, expected = calls[index]
        for actual, wanted in zip(program(*inputs), expected, strict=True):
            programs.assert_matches(actual, wanted)


def test_a_loads_limits_take_the_place_of_the_processs(restore_limits):
    pterun.set_limits(values=1)
    programs.assert_program_matches("linear", programs.load("linear", limits={"values": 1000}))
    with pytest.raises(pterun.LimitError, match="set_limits"):
        programs.load("linear", limits={"loop_turns": 5}).load_method("forward")
    assert pterun.get_limits()["values"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 0}, "must be an int from 1 to 256"),
        ({"limits": {"depth": 1}}, "there is no limit 'depth'"),
        ({"limits": {"memory": 2**50}}, "the memory limit must be from 1 to"),
        ({"limits": 5}, "the limits are 5"),
        ({"cache": ""}, "must be the path of a folder"),
        ({"cache": True}, "must be the path of a folder"),
        ({"device": 0}, "must be a name"),
        ({"device": "cpu\0"}, "must be a name"),
        ({"device": "cpu:1"}, "its only index is 0"),
        ({"device": "cpu:x"}, "have an index, as in 'cpu:0'"),
        ({"device": "tpu"}, r"there is no device 'tpu'; this process has \[cpu\]"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(pterun.Error, match=message):
        sessions.load(**options)
