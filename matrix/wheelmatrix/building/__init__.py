"""The second recipe, which runs a package's own build; and the command `build`."""
