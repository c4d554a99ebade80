"""Remote caching and execution: servers to try them on, and a check that they work."""
