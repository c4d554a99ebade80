"""Runs pytest on the arguments, and fails if a test is skipped.

Bazel would show such a run as passed. A test that cannot run everywhere gets a target of its own,
which Bazel then reports as SKIPPED.
"""

import os
import sys
from pathlib import Path

import pytest


class NoSkips:
    def pytest_sessionfinish(self, session):
        reporter = session.config.pluginmanager.get_plugin("terminalreporter")
        if reporter.stats.get("skipped"):
            reporter.write_line(
                "\nA skip is a failure. Give the test a target that Bazel can skip."
            )
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


class Shard:
    """Keeps this process's share of the cases, for a target with a shard_count."""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        if count := int(os.environ.get("TEST_TOTAL_SHARDS", 0)):
            Path(os.environ["TEST_SHARD_STATUS_FILE"]).touch()
            # pytest fails a run without cases, as after a narrow -k.
            items[:] = items[int(os.environ["TEST_SHARD_INDEX"]) :: count] or items


if __name__ == "__main__":
    options = ["-q", "-rfEs", "-pno:cacheprovider", "--rootdir=.", "--durations=5"]
    sys.exit(pytest.main([*options, *sys.argv[1:]], plugins=[NoSkips(), Shard()]))
