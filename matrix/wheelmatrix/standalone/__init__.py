"""Files that the build's own tools use too. Each imports only the standard library at its top."""
