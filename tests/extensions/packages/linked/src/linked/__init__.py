"""A package with what the fast recipe has beyond a list of sources."""
