"""Runs pytest on the arguments, and fails if a test is skipped.

Bazel would show such a run as passed. A test that cannot run everywhere gets a target of its own,
which Bazel then reports as SKIPPED.
"""

import sys

import pytest


class NoSkips:
    def pytest_sessionfinish(self, session):
        reporter = session.config.pluginmanager.get_plugin("terminalreporter")
        if reporter.stats.get("skipped"):
            reporter.write_line(
                "\nA skip is a failure. Give the test a target that Bazel can skip."
            )
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


if __name__ == "__main__":
    options = ["-q", "-rfEs", "-pno:cacheprovider", "--rootdir=.", "--durations=5"]
    sys.exit(pytest.main([*options, *sys.argv[1:]], plugins=[NoSkips()]))
