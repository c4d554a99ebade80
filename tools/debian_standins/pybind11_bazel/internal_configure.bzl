"""Stand-in: declares the @pybind11 repository, which the workspace overrides."""

def _not_overridden(_ctx):
    fail("The root module must replace @pybind11 with override_repo().")

_placeholder = repository_rule(implementation = _not_overridden)

internal_configure_extension = module_extension(implementation = lambda _: _placeholder(name = "pybind11"))
