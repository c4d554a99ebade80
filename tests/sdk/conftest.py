from no_skips import pytest_sessionfinish  # noqa: F401
