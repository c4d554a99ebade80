"""These suites run on the test driver, or with ON_GPU set on a real one.

A real one leaves out the cases that ask for the `driver` fixture.
"""

import os

import pytest

ON_GPU = "ON_GPU" in os.environ
os.environ["TEST_DEVICE"] = "cuda"
if not ON_GPU:
    import gpu_driver

    # Or a test could find the real one, which torch may have loaded.
    os.environ["PTERUN_CUBLASLT"] = "off"

import pterun_cuda  # noqa: E402, F401


def pytest_collection_modifyitems(items):
    if ON_GPU:
        items[:] = [item for item in items if "driver" not in item.fixturenames]


@pytest.fixture
def driver():
    return gpu_driver


@pytest.fixture(autouse=True)
def no_mistake_is_reported():
    yield
    if not ON_GPU:
        gpu_driver.reset()
        assert not gpu_driver.take_reports()
        assert gpu_driver.counters()["context_depth"] == 0
