"""Fetches tools for ./bazelw and the repository rules. Needs the standard library alone."""
