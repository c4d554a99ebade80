import pytest

import pterun


@pytest.fixture
def restore_threads():
    before = pterun.get_num_threads()
    yield
    pterun.set_num_threads(before)


@pytest.fixture
def restore_limits():
    before = pterun.get_limits()
    yield
    pterun.set_limits(**before)
