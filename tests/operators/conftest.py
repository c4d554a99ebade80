import os
import random

import emulated
import pytest
import torch


@pytest.fixture(autouse=True, scope="session")
def the_targets_instruction_set():
    """PTERUN_ISA is only a cap, and an emulated CPU may lack a feature."""
    if wanted := os.environ.get("EMULATED_ISA") or os.environ.get("PTERUN_ISA"):
        assert emulated.isa() == wanted


@pytest.fixture
def pick(request):
    """For a test that is `seeded`."""
    torch.manual_seed(request.param)
    return random.Random(request.param).choice


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", [])
    if calls := sum(dict(report.user_properties).get("calls", 0) for report in reports):
        terminalreporter.write_line(f"{calls} calls matched on {emulated.isa()}")
