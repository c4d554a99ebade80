"""Fetches a package's source, and lays it out for the build."""
