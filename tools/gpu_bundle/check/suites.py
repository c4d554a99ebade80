"""The pytest suites of tests/cuda, which aim at each kernel's branches. A file is one case."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from tools.gpu_bundle.check.cases import Case, Setup
from tools.gpu_bundle.check.results import Figures

# The references of some tests.
_NOT_CARRIED = "No module named '(executorch|expecttest|ml_dtypes|scipy)"


class _Tally:
    def __init__(self) -> None:
        self.passed = self.without_reference = 0
        self.failures: list[str] = []

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.passed:
            self.passed += getattr(report, "when", "") == "call"
        elif re.search(_NOT_CARRIED, report.longreprtext):
            self.without_reference += 1
        else:
            crash = getattr(report.longrepr, "reprcrash", None)
            self.failures.append(f"{report.nodeid}: {getattr(crash, 'message', report.longrepr)}")

    pytest_collectreport = pytest_runtest_logreport


def _run(path: Path) -> Figures:
    os.environ |= {"ON_GPU": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    tally = _Tally()
    options = ["-q", "--tb=short", "--capture=no", "--maxfail=30", "-pno:cacheprovider"]
    status = pytest.main([*options, "-pno:faulthandler", str(path)], plugins=[tally])
    assert not tally.failures, f"{len(tally.failures)} tests failed: {'; '.join(tally.failures)}"
    has_run = status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    assert has_run or tally.without_reference, f"pytest ended with status {status}"
    return {
        "tests that passed": tally.passed,
        "that lack a reference here": tally.without_reference,
    }


def cases(setup: Setup) -> Iterator[Case]:
    if setup.device != "cpu":
        for path in sorted(setup.data.parent.glob("tests/cuda/test_*.py")):
            yield Case(path.name, partial(_run, path))
