from probe import _C  # noqa: F401
