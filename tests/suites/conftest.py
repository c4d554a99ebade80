import os

import pytest

import pterun


@pytest.fixture
def restore_threads():
    before = pterun.get_num_threads()
    yield
    pterun.set_num_threads(before)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("PTERUN_FORBID_SKIPS") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
